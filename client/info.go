package client

import (
	"io/fs"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine"
)

type fileInfo struct {
	name string
	attr engine.Attr
}

func (i *fileInfo) Name() string       { return i.name }
func (i *fileInfo) Size() int64        { return i.attr.Size }
func (i *fileInfo) Mode() fs.FileMode  { return fileMode(i.attr.Mode) }
func (i *fileInfo) ModTime() time.Time { return time.Unix(0, i.attr.Mtime) }
func (i *fileInfo) IsDir() bool        { return i.attr.Type() == syscall.S_IFDIR }
func (i *fileInfo) String() string     { return fs.FormatFileInfo(i) }

func (i *fileInfo) Sys() any {
	const blockSize = 512
	a := i.attr
	st := &syscall.Stat_t{
		Ino: a.Ino, Mode: a.Mode, Uid: a.UID, Gid: a.GID,
		Size: a.Size, Blksize: copySize, Blocks: (a.Used + blockSize - 1) / blockSize,
		Atim: syscall.NsecToTimespec(a.Atime), Mtim: syscall.NsecToTimespec(a.Mtime), Ctim: syscall.NsecToTimespec(a.Ctime),
	}
	widen(&st.Nlink, a.Nlink)
	widen(&st.Rdev, a.Rdev)
	return st
}

// widen sets a field whose width depends on the architecture.
func widen[T uint32 | uint64](field *T, value uint32) { *field = T(value) }

var fileTypes = map[uint32]fs.FileMode{
	syscall.S_IFDIR:  fs.ModeDir,
	syscall.S_IFLNK:  fs.ModeSymlink,
	syscall.S_IFIFO:  fs.ModeNamedPipe,
	syscall.S_IFSOCK: fs.ModeSocket,
	syscall.S_IFBLK:  fs.ModeDevice,
	syscall.S_IFCHR:  fs.ModeDevice | fs.ModeCharDevice,
}

var specialBits = [...]struct {
	bit  uint32
	mode fs.FileMode
}{{syscall.S_ISUID, fs.ModeSetuid}, {syscall.S_ISGID, fs.ModeSetgid}, {syscall.S_ISVTX, fs.ModeSticky}}

// fileMode converts an st_mode.
func fileMode(bits uint32) fs.FileMode {
	mode := fileTypes[bits&syscall.S_IFMT] | fs.FileMode(bits).Perm()
	for _, special := range specialBits {
		if bits&special.bit != 0 {
			mode |= special.mode
		}
	}
	return mode
}

// specialType returns the type bits of st_mode for a pipe, a socket or a device.
func specialType(mode fs.FileMode) (uint32, bool) {
	for bits, kind := range fileTypes {
		if kind == mode.Type() {
			return bits, kind != fs.ModeDir && kind != fs.ModeSymlink
		}
	}
	return 0, false
}

// permBits returns the bits of st_mode for all of a mode but its type.
func permBits(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for _, special := range specialBits {
		if mode&special.mode != 0 {
			bits |= special.bit
		}
	}
	return bits
}
