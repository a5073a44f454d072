package layout

import (
	"strings"
	"testing"
)

func TestPoolsAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"pool=ssd":                        "pool=ssd",
		"POOL = NVMe-2.a_b\r\n":           "pool=nvme-2.a_b",
		"pool=ssd, spill=Default\x00":     "pool=ssd spill=default",
		"spill=NONE":                      "spill=none",
		"spill=Off":                       "spill=none",
		"pool=off":                        "no pool can be named off",
		"pool=none":                       "the one named default",
		"pool=":                           `"" is not a pool's name`,
		`pool="ssd"`:                      `"\"ssd\"" is not a pool's name`,
		"pool=fast disks":                 "is not a pool's name",
		"pool=-r":                         "a letter or digit first",
		"spill=a\x1b[2J":                  `"a\x1b[2j" is not`,
		"pool=" + strings.Repeat("a", 33): "up to 32",
	} {
		var l Layout
		if err := l.UnmarshalText([]byte(typed)); err != nil && !strings.Contains(err.Error(), want) || err == nil && l.String() != want {
			t.Errorf("%q gives %q and %v, want %q", typed, l, err, want)
		}
	}
	if (Layout{Pool: "SSD"}).Validate() == nil || (Layout{Spill: "a b"}).Validate() == nil {
		t.Error("a name that no server can have is valid")
	}
}

func TestPoolsAndTheOtherFields(t *testing.T) {
	folder := Layout{Pool: "ssd", Spill: "hdd", Servers: []ServerID{3, 4}}
	file, err := Layout{Pool: DefaultPool, Distribution: Basic}.Over(folder).Resolve(1)
	unset := folder
	if err != nil || unset.Unset("pool") != nil {
		t.Fatal(err)
	}
	for want, got := range map[string]Layout{
		"servers=3,4 copies=2 pool=ssd spill=hdd":                      Layout{Copies: 2}.Over(folder),
		"servers=3,4 pool=ssd spill=none":                              Layout{Pool: "ssd", Spill: NoSpill}.Over(folder),
		"pool=nvme spill=hdd":                                          Layout{Pool: "nvme"}.Over(folder),
		"stripe_count=2":                                               unset,
		"distribution=basic stripe_count=1 copies=1 inline_size=16KiB": file,
	} {
		if got.String() != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
