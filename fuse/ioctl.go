package fuse

import (
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/fuse/internal/lists"
	"github.com/pfs/pfs/internal/keyless"
)

// Ioctl gets buffers of the size that the command's number states. The kernel has checked no
// permission, and sends all of reply back, which go-fuse has not cleared.
func (fs *filesystem) Ioctl(_ <-chan struct{}, in *gofuse.IoctlIn, request []byte, _ *gofuse.IoctlOut, reply []byte) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	switch in.Cmd {
	case lists.Ioctl:
		return fs.serveList(ctx, in, request, reply)
	case keyless.IoctlStart:
		if in.Flags&gofuse.IOCTL_DIR != 0 {
			// The server may not know the folder yet.
			if err := fs.folders.get(in.Fh).Flush(ctx); err != nil {
				return fs.status(err)
			}
		}
		return fs.relay(ctx, fs.commands.Start, in, request, reply)
	case keyless.IoctlRead:
		return fs.relay(ctx, fs.commands.Read, in, request, reply)
	case unix.FS_IOC_GETFLAGS:
		return fs.status(fs.getFlags(ctx, in, reply))
	case unix.FS_IOC_SETFLAGS:
		return fs.status(fs.setFlags(ctx, in, request))
	case ioctlGetXflags:
		return fs.status(fs.getXflags(ctx, in, reply))
	case ioctlSetXflags:
		return fs.status(fs.setXflags(ctx, in, request))
	}
	return gofuse.Status(syscall.ENOTTY)
}
