package tiering

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

func TestAPlanTakesWhatIsDueAndWhatThePoolMustBeRidOf(t *testing.T) {
	const day, mib = 24 * time.Hour, 1 << 20
	now := time.Unix(1e9, 0)
	file := func(ino uint64, pool string, rest time.Duration) *wire.Inode {
		l := wire.FromLayout(layout.Layout{Distribution: layout.Simple, StripeSize: mib, StripeCount: 1, Copies: 2, Pool: layout.Pool(pool)})
		return &wire.Inode{Ino: ino, Mode: syscall.S_IFREG, Size: 4 * mib, Mtime: now.Add(-rest).UnixNano(), Layout: l, Groups: []uint32{1}, Used: []int64{4 * mib}}
	}
	all := []*wire.Inode{file(1, "ssd", time.Second), file(2, "ssd", day), file(3, "ssd", 2*day), file(4, "ssd", 8*day), file(5, "hdd", 9*day), file(6, "", 3*day)}
	for available, want := range map[uint64][]uint64{50: {4}, 21: {4}, 19: {4, 3}, 10: {4, 3, 2}, 0: {4, 3, 2}} {
		p := &plan{
			rule: &wire.TierRule{After: int64(7 * day), Pool: "hdd", Rate: mib}, now: now,
			rooms: map[layout.Pool]Room{"ssd": {100 * mib, available * mib}, layout.DefaultPool: {100 * mib, 90 * mib}},
		}
		for _, n := range all {
			p.add(n)
		}
		p.finish()
		var got []uint64
		for _, c := range p.queue {
			got = append(got, c.ino)
		}
		if !slices.Equal(got, want) || p.waiting != (amount{int64(len(want)), int64(len(want)) * 4 * mib}) || p.waiting.files+p.young.files != 5 {
			t.Errorf("with %d%% available the plan has %v and counts %+v, want %v", available, got, p.census, want)
		}
	}
}
