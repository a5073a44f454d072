package placement

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

func TestNewFilesAvoidCrowdedDisks(t *testing.T) {
	const mib = 1 << 20
	roomy := &wire.Disk{Total: 1000 * mib, Available: 900 * mib}
	low, full := &wire.Disk{Total: 40 * mib, Available: 9 * mib}, &wire.Disk{Total: 40 * mib, Available: mib}
	noInodes := &wire.Disk{Total: 1000 * mib, Available: 900 * mib, Inodes: 1000, AvailableInodes: 10}
	for name, c := range map[string]struct {
		disks  []*wire.Disk
		copies int
		want   []uint32
	}{
		"a small disk that is low":    {[]*wire.Disk{low, roomy, roomy}, 1, []uint32{2, 3}},
		"no inodes":                   {[]*wire.Disk{roomy, noInodes, roomy}, 1, []uint32{1, 3}},
		"low is better than full":     {[]*wire.Disk{low, full, noInodes}, 1, []uint32{1}},
		"all are full":                {[]*wire.Disk{full, full, noInodes}, 1, []uint32{1, 2, 3}},
		"every second copy is on one": {[]*wire.Disk{roomy, roomy, noInodes}, 2, []uint32{1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			now := time.Unix(1e9, 0)
			records := Records{Groups: []*wire.Group{
				{Id: 1, Copies: 2, Home: 1, Members: []uint32{1, 3}},
				{Id: 2, Copies: 2, Home: 2, Members: []uint32{2, 1}},
			}}
			for i := range c.disks {
				records.Servers = append(records.Servers, &wire.Server{Id: uint32(i + 1), Domain: fmt.Sprint(i), Folder: fmt.Sprint(i)})
			}
			cluster := New(Timing(timeout), time.Minute, State{NextGroup: 3}, records, now)
			cluster.GroupsPerHome = 1
			for i, disk := range c.disks {
				cluster.Server(uint32(i + 1)).Disk = disk
			}
			var used []uint32
			for ino := range uint64(12) {
				_, groups, err := cluster.Place(layout.Layout{Copies: c.copies}, ino, now)
				if err != nil {
					t.Fatal(err)
				}
				for _, id := range groups {
					used = append(used, cluster.Group(id).Members...)
				}
			}
			if used = slices.Compact(slices.Sorted(slices.Values(used))); !slices.Equal(used, c.want) {
				t.Errorf("the files are on servers %v, want %v", used, c.want)
			}
		})
	}
}
