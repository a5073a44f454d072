package process

import (
	"os"
	"path"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/pfs/pfs/internal/wire"
)

// Covered returns the places at which a thread sees other mounts on top of the pfs mounts with that
// source, and of their bind mounts. They are paths from the top of such a mount.
func Covered(tid uint32, source string) ([]string, error) {
	table, err := os.Open(procPath(tid, "mountinfo"))
	if err != nil {
		return nil, err
	}
	defer table.Close()
	mounts, err := mountinfo.GetMountsFromReader(table, nil)
	return covered(mounts, source), err
}

func covered(mounts []*mountinfo.Info, source string) (paths []string) {
	ours := map[int]*mountinfo.Info{}
	for _, m := range mounts {
		if m.FSType == wire.MountType && m.Source == source {
			ours[m.ID] = m
		}
	}
	for _, m := range mounts {
		if under := ours[m.Parent]; under != nil && under != m {
			paths = append(paths, path.Join(under.Root, strings.TrimPrefix(m.Mountpoint, under.Mountpoint)))
		}
	}
	return paths
}
