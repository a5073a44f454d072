package layout

import "testing"

func TestUnsetLeavesALayoutThatResolves(t *testing.T) {
	for _, text := range []string{
		"distribution=twod stripe_size=4MiB stripe_count=2 servers=3,1 copies=3 min_copies=2 inline_size=off bands=2 band_stripes=4 durable=fsync",
		"distribution=variable servers=3,1 strips=0:4KiB;1:8KiB",
	} {
		for _, key := range append([]string{"dist_name", "dist_params", "num_dfiles", " Stripe-Size"}, keys...) {
			var l Layout
			if err := l.UnmarshalText([]byte(text)); err != nil {
				t.Fatal(err)
			}
			inline := l.InlineSize
			if err := l.Unset(key); err != nil {
				t.Fatal(err)
			}
			_, err := l.Resolve(4)
			if _, set := l.Get(key); set || err != nil || key != "inline_size" && l.InlineSize != inline {
				t.Errorf("without %s, %q is %q: %v", key, text, l, err)
			}
		}
	}
	if l := (Layout{Copies: 2}); l.Unset("colour") == nil || l.Copies != 2 {
		t.Error("an unknown key is taken")
	}
}
