package fuse

import (
	"context"
	"sync/atomic"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
)

// usesPageCache decides how the kernel reads and writes a file that has just been opened.
//
// The page cache trusts its own idea of the size, and needs a lease that keeps other writers
// out. So it serves only readers, and only of files that nobody else is writing. It also
// reads whole pages, so it would lose good bytes beside lost ones.
//
// An older kernel refuses a shared mapping of any other file, and does so without asking.
// There every descriptor that could be mapped gets the page cache, with two exceptions. The
// kernel would split an append at a page's end, and would follow a failed O_DIRECT write
// with a truncation.
func (fs *filesystem) usesPageCache(ctx context.Context, file *engine.File, flags uint32) bool {
	switch mode := flags & syscall.O_ACCMODE; {
	case flags&syscall.O_DIRECT != 0:
		return false
	case fs.features.cachesForMappings(fs.sharedMmap) && flags&syscall.O_APPEND == 0 && (mode == syscall.O_RDONLY || mode == syscall.O_RDWR):
		return !file.HasLostBytes(ctx)
	default:
		return mode == syscall.O_RDONLY && file.SuitsPageCache(ctx)
	}
}

// throughPages reports whether the kernel has put a program's write in its page cache too.
// A direct write has a lock owner, even on a cached file.
func (f *openFile) throughPages(in *gofuse.WriteIn) bool {
	return f.cached && in.WriteFlags&gofuse.WRITE_LOCKOWNER == 0
}

// writeCached carries out such a write for a thread. It must not wait for pages to be dropped,
// nor for a recall as a sync would, because the kernel may have one of them locked. The kernel
// follows an O_SYNC write with a sync of its own.
func (fs *filesystem) writeCached(ctx context.Context, thread uint32, file *openFile, data []byte, off int64, flags engine.Flags) error {
	ino, arrived := file.Ino(), time.Now()
	fs.kernel.with(ino, func(n *kernelInode) { fs.kernel.notePaged(ino, n) })
	at, err := file.Write(ctx, data, off, flags|engine.Cached)
	if err == nil {
		fs.kernel.grew(ino, off+int64(len(data)))
	}
	// The kernel's pages are wrong if the bytes did not go where it has put them. They may also
	// be wrong if another thread has read some: fuse_fill_write_pages unlocks a page before its
	// write is sent, so the page can be dropped and filled with the old bytes in between. A read
	// would notice the new mtime, but a mapping would keep those bytes for ever.
	stale := err != nil || at != off
	fs.kernel.with(ino, func(n *kernelInode) { stale = stale || n.pageReads.besides(thread, arrived) })
	if stale {
		// This ends once the pages are unlocked, which may take the reply to this write.
		go fs.kernel.dropWritten(ino, off, int64(len(data)))
	}
	return err
}

// A rollbackGuard protects a cached file that has been given O_DIRECT by fcntl. When a direct
// write past the kernel's idea of the size fails there, the kernel truncates the file to that
// size, which would erase what other clients have added. Its request looks like an ftruncate,
// and it ignores the answer. So the writing thread's next truncation is refused, once.
type rollbackGuard struct {
	// thread is the writer's id plus one, or 0.
	thread atomic.Uint64
}

var errRollback = wire.Errorf(syscall.EIO, "refused the truncation that follows a failed O_DIRECT write")

// guardAgainstRollback follows a thread's direct write that has failed.
func (fs *filesystem) guardAgainstRollback(file *openFile, thread uint32) {
	if file.cached {
		file.rollback.thread.Store(uint64(thread) + 1)
		fs.owners.restate(file)
	}
}

// checkRollback returns an error if a thread's truncation may be the kernel's own.
func (fs *filesystem) checkRollback(file *openFile, thread uint32) error {
	if file.rollback.thread.CompareAndSwap(uint64(thread)+1, 0) {
		fs.owners.restate(file)
		return errRollback
	}
	return nil
}
