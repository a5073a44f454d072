package placement

import (
	"fmt"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

func clusterOf(servers int, now time.Time) *Cluster {
	var records Records
	for i := range servers {
		records.Servers = append(records.Servers, &wire.Server{Id: uint32(i + 1), Domain: fmt.Sprint(i), Folder: fmt.Sprint(i)})
	}
	c := New(Timing(timeout), time.Minute, State{NextGroup: 1}, records, now)
	for _, s := range c.Servers() {
		s.registered, s.heardAt, s.Disk = true, now, &wire.Disk{Total: 1 << 40, Available: 1 << 39}
	}
	return c
}

func TestNoChoiceOutlivesItsLayoutOrTheStateOfTheServers(t *testing.T) {
	now := time.Unix(1e9, 0)
	c := clusterOf(4, now)
	width := func(wanted layout.Layout) int {
		var groups []uint32
		for ino := range uint64(8) { // the first few make groups, which ends a choice anyway
			var err error
			_, groups, err = c.Place(wanted, ino, now)
			expect.NoError(t, err)
		}
		return len(groups)
	}
	expect.Equal(t, "the width of a narrow layout", width(layout.Layout{StripeCount: 2}), 2)
	expect.Equal(t, "the width of the default", width(layout.Layout{}), 4)
	expect.NoError(t, c.Heartbeat(&wire.BeatRequest{Id: 1, Folder: "0", Disk: &wire.Disk{Total: 1 << 40}}, now))
	expect.Equal(t, "the width with one disk full", width(layout.Layout{}), 3)
	c.Server(2).heardAt, now = now.Add(-timeout), now.Add(choiceLife)
	expect.Equal(t, "the width with one more server silent", width(layout.Layout{}), 2)
}

func BenchmarkPlaceAmong100Servers(b *testing.B) {
	now := time.Unix(1e9, 0)
	c := clusterOf(100, now)
	for ino := uint64(0); b.Loop(); ino++ {
		// Time passes as at 50,000 files a second, but no server goes down.
		_, _, err := c.Place(layout.Layout{}, ino, now.Add(time.Duration(ino%5000)*20*time.Microsecond))
		expect.NoError(b, err)
	}
}
