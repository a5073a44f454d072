package folder

import (
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/wire"
)

// BootID names this run of the machine. It also tells machines apart better than
// /etc/machine-id, which cloned machines share and containers on one machine don't.
var BootID = sync.OnceValues(func() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
})

// Disk describes the filesystem under the folder. Its id is the same for all
// folders on that filesystem, until the machine restarts.
func (f *Folder) Disk() (*wire.Disk, error) {
	boot, err := BootID()
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err := unix.Stat(f.path, &stat); err != nil {
		return nil, &os.PathError{Op: "stat", Path: f.path, Err: err}
	}
	var space unix.Statfs_t
	if err := unix.Statfs(f.path, &space); err != nil {
		return nil, &os.PathError{Op: "statfs", Path: f.path, Err: err}
	}
	block := uint64(space.Frsize)
	return &wire.Disk{
		Id:        fmt.Sprintf("%s/%d:%d", boot, unix.Major(stat.Dev), unix.Minor(stat.Dev)),
		Total:     space.Blocks * block,
		Free:      space.Bfree * block,
		Available: space.Bavail * block,
	}, nil
}
