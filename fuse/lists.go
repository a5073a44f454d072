package fuse

import (
	"context"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/pfs/pfs/fuse/internal/lists"
	"github.com/pfs/pfs/fuse/internal/mountpoint"
	"github.com/pfs/pfs/internal/engine"
)

// listShare is the part of a mount's memory bound that lists may take besides.
const listShare = 8

func (fs *filesystem) serveList(ctx context.Context, in *gofuse.IoctlIn, request, reply []byte) gofuse.Status {
	switch {
	// Folders are numbered apart from files, so a folder's handle would pass for a file's.
	case in.Flags&gofuse.IOCTL_DIR != 0:
		return gofuse.EISDIR
	case len(reply) != lists.FrameSize:
		return gofuse.EINVAL
	}
	file := listFile{fs.files.get(in.Fh), fs.kernel, fs.mount, in.Caller}
	fs.lists.Serve(ctx, lists.Origin{Handle: in.Fh, UID: in.Uid}, file, request, (*[lists.FrameSize]byte)(reply))
	return gofuse.OK
}

// A listFile is an open file as a [lists.File]. The kernel sees a list as neither a read nor a
// write, so a listFile does what the kernel would do around one.
type listFile struct {
	file   *openFile
	kernel *kernelCache
	mount  *mountpoint.Flags
	who    gofuse.Caller
}

func (f listFile) Permit(op lists.Op) error {
	switch mode := f.file.flags & syscall.O_ACCMODE; {
	case op == lists.Read && mode != syscall.O_RDONLY && mode != syscall.O_RDWR,
		op == lists.Write && mode != syscall.O_WRONLY && mode != syscall.O_RDWR:
		return syscall.EBADF
	case op == lists.Write && f.file.flags&syscall.O_APPEND != 0:
		// Only the kernel knows whether fcntl has cleared the flag since.
		return lists.ErrDeclined
	}
	return nil
}

func (f listFile) ReadList(ctx context.Context, list engine.List) (int64, error) {
	f.saveMappedStores(list)
	return f.file.ReadList(ctx, list)
}

func (f listFile) WriteList(ctx context.Context, list engine.List) error {
	ino := f.file.Ino()
	f.saveMappedStores(list)
	err := f.file.WriteList(engine.WithCaller(ctx, caller{Caller: f.who}), list, engine.DropPrivileges)
	if err == nil {
		// A mapping, sendfile and splice go by the kernel's size, and never ask for a newer one.
		f.kernel.RaiseSize(ino, list.End)
	}
	f.kernel.dropWritten(ino, list.Start, list.End-list.Start)
	f.kernel.DropAttrs(ino)
	if err == nil && (f.file.flags&syscall.O_DSYNC != 0 || f.mount.Synchronous()) {
		err = f.file.Sync(ctx)
	}
	return err
}

// saveMappedStores has the kernel write back what programs have stored in shared mappings, which
// it does when it is told to drop their pages. A read must see those bytes, and a write must not be
// overwritten by their pages later. A mapping that can be written keeps its file open for writing.
func (f listFile) saveMappedStores(list engine.List) {
	if ino := f.file.Ino(); f.kernel.record(ino).paged && f.file.HasWriters() {
		f.kernel.notify(ino, list.Start, list.End-list.Start)
	}
}
