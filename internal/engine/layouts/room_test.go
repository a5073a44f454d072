package layouts

import (
	"fmt"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/striping"
)

func TestShortfall(t *testing.T) {
	const mib = 1 << 20
	status := &wire.StatusReply{}
	for i, available := range []uint64{10 * mib, 100 * mib} {
		status.Servers = append(status.Servers, &wire.ServerStatus{Server: &wire.Server{Id: uint32(i + 1)}, Disk: &wire.Disk{Id: fmt.Sprint(i), Available: available}})
	}
	for name, c := range map[string]struct {
		members           [][]layout.ServerID
		size, taken, want int64
	}{
		"it fits":                 {[][]layout.ServerID{{1}, {2}}, 20, 20, 0},
		"one disk is too small":   {[][]layout.ServerID{{1}, {2}}, 30, 30, 5},
		"the holes may be on it":  {[][]layout.ServerID{{1}, {2}}, 1000, 100, 0},
		"both are too small":      {[][]layout.ServerID{{1}, {2}}, 1000, 120, 10},
		"each has a copy":         {[][]layout.ServerID{{1, 2}, {2, 1}}, 20, 20, 10},
		"a disk has not reported": {[][]layout.ServerID{{1}, {3}}, 30, 30, 0},
	} {
		l, err := layout.Layout{}.Resolve(2)
		expect.NoError(t, err)
		stripes, err := striping.New(l)
		expect.NoError(t, err)
		expect.Equal(t, name, shortfall(status, c.members, stripes, c.size*mib, c.taken*mib), c.want*mib)
	}
}
