package volume

import (
	"cmp"
	"errors"
	"io/fs"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/server/internal/iolock"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/store/runlog"
)

// groups is what is known of the groups' folders.
type groups struct {
	// anyLost spares requests the lock while lost is empty.
	anyLost atomic.Bool

	// mu guards the maps, and is held while a folder is made.
	mu iolock.Mutex
	// made has the folders that are durable. lost has those that had to be made again,
	// until that is reported.
	made, lost map[uint32]bool
}

// CreateData makes the data file of a new object, and its group's folder if that is missing.
func (v *Volume) CreateData(k format.Key) (disk.File, error) {
	if err := v.makeGroup(k.Group); err != nil {
		return nil, err
	}
	f, err := v.CreateFile(k, "")
	if !errors.Is(err, fs.ErrNotExist) {
		return f, err
	}
	v.log.Error("the folder of a group has been removed: its objects are copied from other servers, or else give EIO", zap.String("dir", format.GroupDir(k.Group)))
	v.groups.markLost(k.Group)
	if err := v.makeGroup(k.Group); err != nil {
		return nil, err
	}
	return v.CreateFile(k, "")
}

// makeGroup makes sure that a group has a durable folder.
func (v *Volume) makeGroup(group uint32) error {
	v.groups.mu.Lock()
	defer v.groups.mu.Unlock()
	if v.groups.made[group] {
		return nil
	}
	err := v.disk.Mkdir(format.GroupDir(group))
	if errors.Is(err, fs.ErrNotExist) {
		err = cmp.Or(v.disk.Mkdir(format.ObjectsDir), v.SyncDir("."), v.disk.Mkdir(format.GroupDir(group)))
	}
	if err != nil {
		return err
	}
	// A full disk may have no room for this folder. A move makes it if it is missing.
	_ = v.MakeQuarantineDir(group)
	if err := v.SyncDir(format.ObjectsDir); err != nil {
		return err
	}
	v.groups.made[group] = true
	return nil
}

// MakeQuarantineDir makes a group's folder in the quarantine, though not durably.
func (v *Volume) MakeQuarantineDir(group uint32) error {
	return cmp.Or(v.disk.Mkdir(format.QuarantineRoot), v.disk.Mkdir(format.QuarantineDir(group)))
}

func (g *groups) markLost(group uint32) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.made, group)
	g.lost[group] = true
	g.anyLost.Store(true)
}

// TakeLostGroup reports, once, that a group's folder was removed while the server ran.
func (v *Volume) TakeLostGroup(group uint32) bool {
	g := &v.groups
	if !g.anyLost.Load() {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	lost := g.lost[group]
	delete(g.lost, group)
	g.anyLost.Store(len(g.lost) > 0)
	return lost
}

// Scan calls visit for each name in a folder, without holding them all if the disk allows that.
func (v *Volume) Scan(dir string, visit func(name string)) error {
	d := v.disk.Disk
	if scanner, ok := d.(interface {
		Scan(dir string, visit func(name string)) error
	}); ok {
		return scanner.Scan(dir, visit)
	}
	names, err := d.List(dir)
	for _, name := range names {
		visit(name)
	}
	return err
}

// Emptied reports whether a disk has had objects, whose folders have all been
// removed while the server was down. It changes nothing.
func Emptied(d disk.Disk) bool {
	groups, err := d.List(format.ObjectsDir)
	if len(groups) > 0 || IgnoreMissing(err) != nil {
		return false
	}
	// Each group's folder is made together with one in the quarantine, and neither is ever removed.
	if had, _ := d.List(format.QuarantineRoot); len(had) > 0 || err == nil {
		return len(had) > 0
	}
	runs, err := d.Open(runlog.FileName)
	if err == nil {
		_ = runs.Close() // nothing was written
	}
	return err == nil
}
