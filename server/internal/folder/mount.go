package folder

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Mount differs each time that the folder's filesystem is read anew from its disk,
// which loses unsynced writes even within one boot. It is empty if that can't be told.
func (f *Folder) Mount() string { return f.volume.Mount }

// mountID prefers a name of the filesystem's superblock, which all mounts of it share.
// The id of the mount itself also changes when a container or a systemd unit with
// its own mounts restarts, and so makes a process's death pass for a power cut.
func mountID(dir *os.File) string {
	var st unix.Statx_t
	if err := unix.Statx(int(dir.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID_UNIQUE, &st); err != nil {
		return ""
	}
	if ino, ok := superblockInode(st.Dev_major, st.Dev_minor); ok {
		return fmt.Sprint("superblock ", ino)
	}
	// Before Linux 6.8 there is only an id that is used again.
	if st.Mask&unix.STATX_MNT_ID_UNIQUE == 0 {
		return ""
	}
	return fmt.Sprint("mount ", st.Mnt_id)
}

// superblockInode returns the inode number of the folder that a filesystem such as
// ext4, XFS or F2FS has in sysfs for as long as it is mounted. Sysfs counts its
// inodes upwards, and has the same numbers in every namespace.
func superblockInode(major, minor uint32) (uint64, bool) {
	device, err := os.Readlink(fmt.Sprintf("/sys/dev/block/%d:%d", major, minor))
	if err != nil {
		return 0, false
	}
	for _, kind := range []string{"ext4", "xfs", "f2fs"} {
		var st unix.Stat_t
		if unix.Stat(filepath.Join("/sys/fs", kind, filepath.Base(device)), &st) == nil {
			return st.Ino, true
		}
	}
	return 0, false
}
