package fuse

import (
	"context"
	"encoding/binary"
	"errors"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/process"
	"github.com/pfs/pfs/internal/wire"
)

// Linux has two pairs of ioctls for an inode's flags. chattr and lsattr use the first, which
// takes an int. The second takes an fsxattr, and the kernel itself asks it before any change.

// An fsxattr is Linux's struct of that name. pfs has no use for what follows the flags.
type fsxattr struct {
	Xflags, ExtentSize, Extents, Project, CowExtentSize uint32
	_                                                   [8]byte
}

const (
	fsxattrSize = 28
	// The bits of an ioctl's number that give its direction differ by architecture.
	ioctlDirection = 0xe000_0000
	// These are FS_IOC_FSGETXATTR and FS_IOC_FSSETXATTR.
	ioctlGetXflags = unix.FS_IOC_GETFLAGS&ioctlDirection | fsxattrSize<<16 | 'X'<<8 | 31
	ioctlSetXflags = unix.FS_IOC_SETFLAGS&ioctlDirection | fsxattrSize<<16 | 'X'<<8 | 32
)

// xflags has the value in an fsxattr of each flag.
var xflags = map[uint32]uint32{wire.FlagImmutable: 0x8, wire.FlagAppendOnly: 0x10}

func (fs *filesystem) getFlags(ctx context.Context, in *gofuse.IoctlIn, reply []byte) error {
	// Some old kernels ask for a long, and would copy all of it to the program's int.
	if len(reply) != 4 {
		return syscall.ENOTTY
	}
	attr, err := fs.engine.GetAttr(ctx, in.NodeId)
	binary.NativeEndian.PutUint32(reply, attr.Flags)
	return err
}

func (fs *filesystem) setFlags(ctx context.Context, in *gofuse.IoctlIn, request []byte) error {
	if len(request) < 4 {
		return syscall.EINVAL
	}
	return fs.changeFlags(ctx, in, binary.NativeEndian.Uint32(request))
}

func (fs *filesystem) getXflags(ctx context.Context, in *gofuse.IoctlIn, reply []byte) error {
	attr, err := fs.engine.GetAttr(ctx, in.NodeId)
	if err != nil {
		return err
	}
	var x fsxattr
	for flag, xflag := range xflags {
		if attr.Flags&flag != 0 {
			x.Xflags |= xflag
		}
	}
	_, err = binary.Encode(reply, binary.NativeEndian, x)
	return err
}

func (fs *filesystem) setXflags(ctx context.Context, in *gofuse.IoctlIn, request []byte) error {
	var x fsxattr
	if _, err := binary.Decode(request, binary.NativeEndian, &x); err != nil {
		return syscall.EINVAL
	}
	var flags uint32
	for flag, xflag := range xflags {
		if x.Xflags&xflag != 0 {
			flags, x.Xflags = flags|flag, x.Xflags&^xflag
		}
	}
	if x.Xflags != 0 || x.ExtentSize != 0 || x.Project != 0 || x.CowExtentSize != 0 {
		return syscall.ENOTSUP
	}
	return fs.changeFlags(ctx, in, flags)
}

// changeFlags checks the mount and the caller itself. Linux does so only since 5.13, and then
// against flags that another client may have changed in the meantime.
func (fs *filesystem) changeFlags(ctx context.Context, in *gofuse.IoctlIn, flags uint32) error {
	attr, err := fs.engine.GetAttr(ctx, in.NodeId)
	switch {
	case err != nil || attr.Flags == flags:
		return err
	case fs.mount.ReadOnly():
		return syscall.EROFS
	case flags&^wire.AllFlags != 0:
		return syscall.ENOTSUP
	case !process.Capable(in.Pid, in.Uid, unix.CAP_LINUX_IMMUTABLE):
		return syscall.EPERM
	}
	defer fs.kernel.DropAttrs(in.NodeId)
	err = fs.engine.SetFlags(ctx, in.NodeId, flags)
	// The program gets only the errno, which doesn't tell it what to do.
	if errors.Is(err, syscall.ENOTSUP) && fs.failures.Begin(err.Error()) {
		fs.log.Warn("chattr was refused", zap.Error(err))
	}
	return err
}
