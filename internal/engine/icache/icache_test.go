package icache

import (
	"slices"
	"testing"
)

func filled(names ...string) (*Cache[string], []Entry) {
	c, entries := New[string](1600), make([]Entry, len(names))
	for i, name := range names {
		c.Add(uint64(i), name, &entries[i])
	}
	return c, entries
}

func TestOnlyTouchChangesTheOrder(t *testing.T) {
	c, entries := filled("a", "b", "c")
	c.Touch(&entries[0])
	if c.Get(1) != "b" || c.Get(9) != "" {
		t.Errorf("found %q and %q", c.Get(1), c.Get(9))
	}
	if got := slices.Collect(c.Oldest()); !slices.Equal(got, []string{"b", "c", "a"}) {
		t.Errorf("the order is %v", got)
	}
}

func TestExcessReachesBelowTheLimit(t *testing.T) {
	c, entries := filled("a", "b")
	if c.SetWeight(&entries[0], 1000) || c.SetWeight(&entries[1], 600) || c.Excess() != 0 {
		t.Errorf("a cache at its limit has an excess of %d", c.Excess())
	}
	if !c.SetWeight(&entries[1], 601) || c.Excess() != 101 {
		t.Errorf("one byte more gives an excess of %d", c.Excess())
	}
}

func TestRemoveLeavesNothingBehind(t *testing.T) {
	c, entries := filled("a")
	c.SetWeight(&entries[0], 100)
	c.Activate("a")
	c.Remove(0, "a", &entries[0])
	if left := slices.Concat(slices.Collect(c.All()), slices.Collect(c.Active()), slices.Collect(c.Oldest())); len(left) > 0 || c.Used() != 0 {
		t.Errorf("%v and %d bytes are left", left, c.Used())
	}
}
