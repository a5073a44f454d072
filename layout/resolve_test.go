package layout_test

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
)

var choices = [][]string{
	{"distribution", "simple", "basic", "twod", "variable"},
	{"stripe_size", "4K", "1G", "1028K"},
	{"stripe_count", "1", "2", "3", "256"},
	{"servers", "7", "2,1", "1,2,3"},
	{"copies", "1", "3"},
	{"inline_size", "off", "1", "64K"},
	{"bands", "1", "2", "3"},
	{"band_stripes", "1", "100"},
	{"durable", "fsync"},
	{"strips", "0:1", "1:1025;0:1P;1:3", "0:1K;1:2K;2:1125899906842623"},
}

// randomLayout returns a valid layout with some fields set.
func randomLayout(r *rand.Rand) layout.Layout {
	for {
		var l layout.Layout
		for _, c := range choices {
			if r.IntN(3) == 0 {
				if err := l.Set(c[0], c[1+r.IntN(len(c)-1)]); err != nil {
					panic(err)
				}
			}
		}
		if l.Validate() == nil {
			return l
		}
	}
}

func TestOver(t *testing.T) {
	for _, c := range []struct{ l, base, want string }{
		{"stripe_count=2", "stripe_size=4M stripe_count=8 copies=2", "stripe_size=4MiB stripe_count=2 copies=2"},
		{"stripe_count=2", "servers=1,2,3", "stripe_count=2"},
		{"stripe_count=2", "servers=1,2", "stripe_count=2 servers=1,2"},
		{"servers=1,2", "stripe_count=3", "servers=1,2"},
		{"distribution=simple", "distribution=twod bands=2 stripe_size=8K", "distribution=simple stripe_size=8KiB"},
		{"distribution=basic", "stripe_size=8K stripe_count=4 copies=2", "distribution=basic copies=2"},
		{"stripe_count=4", "distribution=basic", "stripe_count=4"},
		{"stripe_count=4", "distribution=variable strips=0:1;1:1", "stripe_count=4"},
		{"strips=0:5", "distribution=variable strips=0:1;1:1 stripe_count=2", "distribution=variable strips=0:5"},
		{"inline_size=off", "inline_size=1K", "inline_size=off"},
	} {
		if got := parse(t, c.l).Over(parse(t, c.base)).String(); got != c.want {
			t.Errorf("%s over %s: got %q, want %q", c.l, c.base, got, c.want)
		}
	}
}

func TestOverKeepsChoicesAndValidity(t *testing.T) {
	r := gen.Rand(t)
	for range 5000 {
		l, base := randomLayout(r), randomLayout(r)
		got := l.Over(base)
		if err := got.Validate(); err != nil {
			t.Fatalf("%v over %v is %v: %v", l, base, got, err)
		}
		for _, c := range choices {
			value, _ := got.Get(c[0])
			chosen, set := l.Get(c[0])
			inherited, _ := base.Get(c[0])
			if set && value != chosen || !set && value != "" && value != inherited {
				t.Fatalf("%v over %v is %v: wrong %s", l, base, got, c[0])
			}
		}
		if got := (layout.Layout{}).Over(base); !reflect.DeepEqual(got, base) {
			t.Fatalf("nothing over %v is %v", base, got)
		}
	}
}

func TestPVFS2KeysInAnyOrder(t *testing.T) {
	bases := []string{
		"", "distribution=simple stripe_size=8K servers=1,2", "distribution=basic",
		"distribution=twod stripe_count=8 bands=8 band_stripes=3", "distribution=variable strips=0:1;1:1",
	}
	orders := [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}}
	for script, want := range map[string]string{
		"dist_name=simple_stripe dist_params=strip_size:131072 num_dfiles=3":                                "distribution=simple stripe_size=128KiB stripe_count=3",
		"dist_name=twod_stripe dist_params=strip_size:65536,num_groups:4,group_strip_factor:8 num_dfiles=6": "distribution=twod stripe_size=64KiB stripe_count=6 bands=4 band_stripes=8",
		"dist_name=varstrip_dist dist_params=strips:0:32K;1:64K;2:128K num_dfiles=3":                        "distribution=variable stripe_count=3 strips=0:32KiB;1:64KiB;2:128KiB",
		"dist_name=basic_dist num_dfiles=0 num_dfiles=1":                                                    "distribution=basic stripe_count=1",
	} {
		steps := strings.Fields(script)
		resolved, err := parse(t, want).Resolve(8)
		if err != nil {
			t.Fatal(err)
		}
		for _, base := range bases {
			for _, order := range orders {
				l := parse(t, base)
				for _, i := range order {
					if l = parse(t, steps[i]).Over(l); l.Validate() != nil {
						t.Fatalf("%s in order %v over %q went through %v", script, order, base, l)
					}
				}
				if got, err := l.Resolve(8); err != nil || got.String() != resolved.String() {
					t.Errorf("%s in order %v over %q: got %v", script, order, base, l)
				}
			}
		}
	}
}

func TestResolve(t *testing.T) {
	for _, c := range []struct {
		l       string
		servers int
		want    string
	}{
		{"", 4, "distribution=simple stripe_size=1MiB stripe_count=4 copies=1 inline_size=16KiB"},
		{"inline_size=off", 40, "distribution=simple stripe_size=1MiB stripe_count=16 copies=1 inline_size=off"},
		{"servers=9,3 copies=2", 4, "distribution=simple stripe_size=1MiB stripe_count=2 servers=9,3 copies=2 inline_size=16KiB"},
		{"distribution=basic", 4, "distribution=basic stripe_count=1 copies=1 inline_size=16KiB"},
		{"distribution=twod", 1, "distribution=twod stripe_size=1MiB stripe_count=1 copies=1 inline_size=16KiB bands=1 band_stripes=256"},
		{"bands=20", 40, "distribution=twod stripe_size=1MiB stripe_count=20 copies=1 inline_size=16KiB bands=20 band_stripes=256"},
		{"strips=1:5;0:6", 4, "distribution=variable stripe_count=2 copies=1 inline_size=16KiB strips=1:5;0:6"},
	} {
		got, err := parse(t, c.l).Resolve(c.servers)
		if err != nil || got.String() != c.want || got.Validate() != nil {
			t.Errorf("%q on %d servers: got %v, %v", c.l, c.servers, got, err)
		}
	}
	for text, cause := range map[string]string{
		"stripe_count=3":        "stripe count 3 needs as many I/O servers, but the cluster has 2",
		"servers=1,2,3":         "the cluster has 2",
		"copies=3":              "3 copies",
		"distribution=variable": "needs strips",
	} {
		_, err := parse(t, text).Resolve(2)
		wantError(t, text, err, cause)
	}
	_, err := layout.Layout{}.Resolve(0)
	wantError(t, "no servers", err, "no usable I/O server")
	_, err = layout.Layout{Distribution: 9}.Resolve(2)
	wantError(t, "distribution 9", err, "unknown distribution")
}

func TestCopiesAndTheirMinimumFollowEachOther(t *testing.T) {
	for _, c := range []struct{ base, over, want, resolved layout.Layout }{
		{layout.Layout{Copies: 3, MinCopies: 2}, layout.Layout{}, layout.Layout{Copies: 3, MinCopies: 2}, layout.Layout{Copies: 3, MinCopies: 2}},
		{layout.Layout{Copies: 3, MinCopies: 3}, layout.Layout{Copies: 2}, layout.Layout{Copies: 2, MinCopies: 2}, layout.Layout{Copies: 2, MinCopies: 2}},
		{layout.Layout{Copies: 2, MinCopies: 2}, layout.Layout{Copies: 1}, layout.Layout{Copies: 1, MinCopies: 1}, layout.Layout{Copies: 1}},
		{layout.Layout{Copies: 2, MinCopies: 2}, layout.Layout{Copies: 3}, layout.Layout{Copies: 3, MinCopies: 2}, layout.Layout{Copies: 3, MinCopies: 2}},
		{layout.Layout{Copies: 1}, layout.Layout{MinCopies: 2}, layout.Layout{Copies: 2, MinCopies: 2}, layout.Layout{Copies: 2, MinCopies: 2}},
		{layout.Layout{}, layout.Layout{MinCopies: 2}, layout.Layout{MinCopies: 2}, layout.Layout{Copies: 2, MinCopies: 2}},
		{layout.Layout{MinCopies: 2}, layout.Layout{MinCopies: 1}, layout.Layout{Copies: 2, MinCopies: 1}, layout.Layout{Copies: 2}},
	} {
		got := c.over.Over(c.base)
		if got.String() != c.want.String() {
			t.Errorf("%v over %v is %v, want %v", c.over, c.base, got, c.want)
		}
		if r, err := got.Resolve(3); err != nil || r.Copies != c.resolved.Copies || r.MinCopies != c.resolved.MinCopies {
			t.Errorf("%v resolves to %v, %v, want %v", got, r, err, c.resolved)
		}
	}
	for _, l := range []layout.Layout{{MinCopies: -1}, {MinCopies: 4}, {Copies: 2, MinCopies: 3}} {
		if l.Validate() == nil {
			t.Errorf("%v is valid", l)
		}
	}
}
