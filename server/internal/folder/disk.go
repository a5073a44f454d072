package folder

import (
	"os"
	"strings"
	"sync"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
)

// bootID names this run of the machine. It also tells machines apart better than
// /etc/machine-id, which cloned machines share and containers on one machine don't.
var bootID = sync.OnceValues(func() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
})

// Disk returns the folder's files. They stay those of the folder that was opened,
// whatever becomes of its path.
func (f *Folder) Disk() disk.Disk { return f.volume.Disk }

// Boot names this run of the folder's machine.
func (f *Folder) Boot() string { return f.volume.Boot }

// Space describes the filesystem under the folder. Its id is the same for all
// folders on that filesystem, until the machine restarts.
func (f *Folder) Space() (*wire.Disk, error) {
	space, err := f.Disk().Space()
	if err != nil {
		return nil, err
	}
	return &wire.Disk{
		Id: f.Boot() + "/" + space.Device, Total: space.Total, Free: space.Free, Available: space.Available,
		Inodes: space.Inodes, AvailableInodes: space.FreeInodes, MaxFileSize: f.maxFileSize, CopyOnWrite: space.CopyOnWrite,
	}, nil
}
