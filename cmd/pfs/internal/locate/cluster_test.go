package locate

import "testing"

func TestSameClusterHoweverItIsTyped(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{"head", "head", true},
		{"Head", "head:3334", true},
		{"b, a", "a:3334,c:3334", true},
		{"head:3335", "head", false},
		{"a,b", "c", false},
		{"", "", false},
	} {
		if got := SameCluster(c.a, c.b); got != c.want {
			t.Errorf("%q and %q: %v", c.a, c.b, got)
		}
	}
}
