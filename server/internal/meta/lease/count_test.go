package lease

import "testing"

func TestShare(t *testing.T) {
	for _, c := range []struct {
		held         []int
		budget, want int
	}{
		{nil, 10, 0},
		{[]int{1, 9}, 10, 0},
		{[]int{1, 10}, 10, 9},
		{[]int{50, 2, 20}, 12, 5},
		{[]int{2, 2, 2}, 2, 1},
	} {
		table := New(0, nil)
		for session, count := range c.held {
			for ino := range count {
				table.Grant(uint64(ino), uint64(session), read, false)
			}
		}
		if got := table.Share(c.budget); got != c.want {
			t.Errorf("with %v held of %d the share is %d, want %d", c.held, c.budget, got, c.want)
		}
	}
}
