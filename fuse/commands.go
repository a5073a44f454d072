package fuse

import (
	"context"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/pfs/pfs/internal/keyless"
	"github.com/pfs/pfs/internal/process"
	"github.com/pfs/pfs/internal/wire"
)

// relay passes on an ioctl of a command with no key. Its errors travel in the reply, with their messages.
func (fs *filesystem) relay(ctx context.Context, serve func(context.Context, keyless.Request, *[keyless.FrameSize]byte), in *gofuse.IoctlIn, request, reply []byte) gofuse.Status {
	switch {
	// Files are numbered apart from folders, so a file's handle would pass for a folder's.
	case in.Flags&gofuse.IOCTL_DIR == 0:
		return gofuse.ENOTDIR
	case len(reply) != keyless.FrameSize:
		return gofuse.EINVAL
	}
	credentials := func() (*wire.Credentials, error) { return process.Credentials(in.Pid, in.Uid, in.Gid) }
	covered := func() ([]uint64, error) { return fs.covered(ctx, in.Pid) }
	serve(ctx, keyless.Request{Handle: in.Fh, Ino: in.NodeId, UID: in.Uid, Credentials: credentials, Covered: covered, Frame: request}, (*[keyless.FrameSize]byte)(reply))
	return gofuse.OK
}
