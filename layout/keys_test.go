package layout_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
)

func parse(t *testing.T, text string) layout.Layout {
	t.Helper()
	var l layout.Layout
	if err := l.UnmarshalText([]byte(text)); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return l
}

func wantError(t *testing.T, input string, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) || strings.ContainsAny(err.Error(), "\n\x1b") || len(err.Error()) > 250 {
		t.Errorf("%.80q: got %v, want one short line with %q", input, err, cause)
	}
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	for _, c := range []struct {
		key, want string
		values    []string
	}{
		{"stripe_size", "4MiB", []string{"4M", "4m", "4MiB", "4MB", "4 M", "4  mib", "4194304", "4096k", " 4M\r\n", "\uFEFF4M", "4M\x00", "4\u00a0M"}},
		{" Stripe-Size ", "1536KiB", []string{"1.5M"}},
		{"stripe_count", "8", []string{"8", "08", " 8\n"}},
		{"servers", "3,1,2", []string{"3,1,2", "3, 1, 2", "3 1 2", "3,1,2,", "3\r\n1\r\n2\r\n"}},
		{"inline_size", "off", []string{"off", "OFF", "none", "0", "0K", "-1"}},
		{"inline_size", "100", []string{"100", "100B"}},
		{"distribution", "twod", []string{"twod", "TwoD", "2d", "twod_stripe", "two-dimensional"}},
		{"strips", "0:32KiB;1:100", []string{"0:32K;1:100", "0: 32 k; 1:100;", "0:32768,1:100"}},
		{"dist_name", "varstrip_dist", []string{"varstrip_dist\n", "variable"}},
		{"dist_params", "strip_size:131072,num_groups:4", []string{"strip_size:131072,num_groups:4", "num_groups: 4, strip_size: 128K"}},
		{"dist_params", "strips:0:32768;1:65536", []string{"strips:0:32K;1:64K"}},
		{"num_dfiles", "", []string{"0"}},
	} {
		for _, value := range c.values {
			var l layout.Layout
			err := l.Set(c.key, value)
			if got, ok := l.Get(c.key); err != nil || got != c.want || ok != (c.want != "") {
				t.Errorf("%s=%q: got %q, %v, %v; want %q", c.key, value, got, ok, err, c.want)
			}
		}
	}
}

func TestBadValueNamesItsCauseAndChangesNothing(t *testing.T) {
	for _, c := range []struct{ key, value, cause string }{
		{"stripe_size", "", "not a size"},
		{"stripe_size", "0", "not a size"},
		{"stripe_size", "-4M", "not a size"},
		{"stripe_size", "4X", "not a size"},
		{"stripe_size", "4\n\x1b[2J", "not a size"},
		{"stripe_size", strings.Repeat("9", 5000), "not a size"},
		{"stripe_size", "1e30", "size"},
		{"stripe_size", "NaN M", "size"},
		{"stripe_size", "5000", "multiple of 4KiB"},
		{"stripe_size", "2G", "1GiB"},
		{"stripe_count", "0", "not a count"},
		{"stripe_count", "257", "1 to 256"},
		{"copies", "4", "1 to 3"},
		{"inline_size", "65K", "64KiB"},
		{"servers", "1,2,1", "server 1 is listed twice"},
		{"servers", "0,1", "server 0"},
		{"servers", "node1", "not a server's id"},
		{"servers", " , ", "no server"},
		{"strips", "0:1K;2:1K", "object 1 has no strip"},
		{"strips", "-1:1K", "object -1"},
		{"strips", "32K", "not a strip"},
		{"strips", strings.Repeat("0:1;", 1025), "at most 1024"},
		{"distribution", "raid5", "unknown distribution"},
		{"dist_params", "strip_size:64K,colour:red", `unknown parameter "colour"`},
		{"dist_params", "", "no parameters"},
		{"stripes", "4", "unknown layout key"},
	} {
		const before = "stripe_size=8KiB servers=1,2"
		l := parse(t, before)
		wantError(t, c.key+"="+c.value, l.Set(c.key, c.value), c.cause)
		if l.String() != before {
			t.Errorf("%s=%.80q changed the layout to %v", c.key, c.value, l)
		}
	}
}

func TestText(t *testing.T) {
	const want = "stripe_size=4MiB servers=1,2 copies=2"
	for _, text := range []string{
		want,
		"copies = 2, Stripe-Size=4 M, servers=1, 2",
		"\uFEFFstripe_size=4m\r\nservers=1 2\r\ncopies=2\r\n",
	} {
		if got := parse(t, text).String(); got != want {
			t.Errorf("%q: got %q", text, got)
		}
	}
	for text, cause := range map[string]string{
		"4M":                                  "not a layout",
		"big copies=2":                        "not a layout",
		"copies= stripe_count=2":              "not a count",
		"stripe_count=3 servers=1,2":          "contradicts the list of 2 servers",
		"distribution=basic stripe_count=2":   "one object",
		"distribution=simple bands=2":         "no bands",
		"distribution=twod strips=0:1":        "no strips",
		"strips=0:1 stripe_size=4K":           "no stripe size",
		"strips=0:1;1:1 stripe_count=3":       "strips name 2 objects",
		"bands=3 servers=1,2 band_stripes=10": "3 bands",
	} {
		l := parse(t, want)
		wantError(t, text, l.UnmarshalText([]byte(text)), cause)
		if l.String() != want {
			t.Errorf("%q changed the layout to %v", text, l)
		}
	}
}

func TestJSON(t *testing.T) {
	got, err := json.Marshal(parse(t, "distribution=variable strips=0:1K;1:5 servers=4,2"))
	const want = `{"distribution":"variable","servers":[4,2],"strips":[{"object":0,"size":1024},{"object":1,"size":5}]}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	wantError(t, "JSON", json.Unmarshal([]byte(`{"copies":9}`), new(layout.Layout)), "1 to 3")
}

func TestRandomLayoutsSurviveEncoding(t *testing.T) {
	r := gen.Rand(t)
	for range 1000 {
		l := randomLayout(r)
		if got := parse(t, l.String()); !reflect.DeepEqual(got, l) {
			t.Fatalf("text: %v became %v", l, got)
		}
		data, err := json.Marshal(l)
		if err != nil {
			t.Fatal(err)
		}
		var got layout.Layout
		if err := json.Unmarshal(data, &got); err != nil || !reflect.DeepEqual(got, l) {
			t.Fatalf("JSON: %v became %v, %v", l, got, err)
		}
	}
}
