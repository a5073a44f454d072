package settings

import "testing"

func TestMetaAddrs(t *testing.T) {
	for typed, want := range map[string]string{
		"head":                 "head:3334",
		" A , b:7,\n":          "a:3334,b:7",
		"a,a:3334,::1,[::2]:9": "a:3334,[::1]:3334,[::2]:9",
		",":                    "",
		"a,3334":               "",
		"a b":                  "",
	} {
		if got, err := MetaAddrs(typed); got != want || (err == nil) != (want != "") {
			t.Errorf("MetaAddrs(%q) = %q, %v; want %q", typed, got, err, want)
		}
	}
}
