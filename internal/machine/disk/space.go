package disk

import (
	"errors"
	"fmt"
	"io"
	"math"

	"golang.org/x/sys/unix"
)

// zfsMagic is not among the kernel's constants, since ZFS is not part of Linux.
const zfsMagic = 0x2fc12fc1

func (d *Local) Space() (Space, error) {
	var stat unix.Stat_t
	var usage unix.Statfs_t
	err := control(d.root, "statfs", d.root.Name(), func(root int) error {
		return errors.Join(unix.Fstat(root, &stat), unix.Fstatfs(root, &usage))
	})
	space := spaceOf(&usage)
	space.Device = fmt.Sprintf("%d:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev))
	return space, err
}

func spaceOf(usage *unix.Statfs_t) Space {
	block := uint64(usage.Frsize)
	space := Space{Total: usage.Blocks * block, Free: usage.Bfree * block, Available: usage.Bavail * block}
	// A filesystem that does not count its inodes gives 0 or -1 for one number or both.
	if usage.Files <= math.MaxInt64 && usage.Ffree <= usage.Files {
		space.Inodes, space.FreeInodes = usage.Files, usage.Ffree
	}
	switch uint32(usage.Type) {
	case zfsMagic, unix.BTRFS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC, unix.NILFS_SUPER_MAGIC:
		space.CopyOnWrite = true
	case unix.XFS_SUPER_MAGIC:
		space.Speculates = true
	}
	return space
}

// MaxSize returns how long the filesystem lets an existing file become. It changes nothing:
// the kernel refuses to seek past that size.
func (d *Local) MaxSize(name string) (int64, error) {
	f, err := d.openAt(name, unix.O_RDONLY)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	var size int64
	for bit := int64(1) << 62; bit > 0; bit >>= 1 {
		if _, err := f.Seek(size|bit, io.SeekStart); err == nil {
			size |= bit
		} else if !errors.Is(err, unix.EINVAL) {
			return 0, err
		}
	}
	return size, nil
}
