package fuse

import (
	"context"
	"errors"
	"sync"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"go.uber.org/zap"

	"github.com/pfs/pfs/fuse/internal/device"
	"github.com/pfs/pfs/fuse/internal/lists"
	"github.com/pfs/pfs/fuse/internal/mountpoint"
	"github.com/pfs/pfs/fuse/internal/thread"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/keyless"
	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/settings/mountopt"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
)

// filesystem translates the kernel's requests to the engine's calls. A node id
// is an inode number, which is never reused, but see [subfolder].
type filesystem struct {
	gofuse.RawFileSystem // answers ENOSYS, for the calls that pfs doesn't have

	engine  *engine.Engine
	conn    *device.Conn
	book    *ledger.Ledger
	top     top
	source  string // as the table of mounts has it
	mount   *mountpoint.Flags
	kernel  *kernelCache
	files   handles[*openFile]
	folders handles[*openFolder]
	owners  lockOwners
	calls   callWatcher
	threads thread.Calls

	commands   *keyless.Relay
	lists      *lists.Server
	features   features
	sharedMmap mountopt.SharedMmap

	log      *zap.Logger
	failures logonce.Set[string]
}

// rooted returns the filesystem as the kernel must see it, with the mounted folder as its root.
func (fs *filesystem) rooted() gofuse.RawFileSystem {
	if fs.top == gofuse.FUSE_ROOT_ID {
		return fs
	}
	return subfolder{fs}
}

// status is where an error becomes an errno. EIO says little, so its cause is logged.
func (fs *filesystem) status(err error) gofuse.Status {
	if errors.Is(err, context.Canceled) {
		return gofuse.EINTR // to a caller that is being killed
	}
	code := wire.CodeOf(err)
	// The kernel would take ENOSYS to mean that it need never ask again.
	if code < wire.CodeSessionLost && code != wire.Code(syscall.EIO) && code != wire.Code(syscall.ENOSYS) {
		return gofuse.Status(code)
	}
	// Whatever fails because the engine has made way for another is answered by that one.
	if !fs.conn.Paused() && fs.failures.Begin(logonce.Kind(err.Error())) {
		fs.log.Error("a call failed with EIO", zap.Error(err))
	}
	return gofuse.EIO
}

func (fs *filesystem) StatFs(_ <-chan struct{}, in *gofuse.InHeader, out *gofuse.StatfsOut) gofuse.Status {
	ctx := fs.begin(in)
	defer ctx.end()
	capacity, err := fs.engine.Capacity(ctx, in.NodeId, &wire.Creator{Uid: in.Uid, Gid: in.Gid})
	if err != nil {
		return fs.status(err)
	}
	const block = 4096
	status := capacity.Status
	space := status.Space()
	out.Bsize, out.Frsize, out.NameLen = block, block, wire.MaxName
	out.Blocks, out.Bfree, out.Bavail = space.Total/block, space.Free/block, space.Available/block
	out.Ffree = status.FreeFiles()
	out.Files = status.Inodes + out.Ffree
	showQuotas(out, capacity.Quotas)
	return gofuse.OK
}

// handles has open files by their ids. The zero value is empty.
type handles[T any] struct {
	mu   sync.RWMutex
	open map[uint64]T
}

func (h *handles[T]) add(id uint64, value T) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open == nil {
		h.open = map[uint64]T{}
	}
	h.open[id] = value
}

func (h *handles[T]) get(id uint64) T {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.open[id]
}

func (h *handles[T]) remove(id uint64) T {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer delete(h.open, id)
	return h.open[id]
}
