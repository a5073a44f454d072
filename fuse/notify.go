package fuse

import (
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
)

// A thread that is known to be taking a reply is given replyPatience to finish, and is
// checked on at every pollStep.
const pollStep, replyPatience = 200 * time.Microsecond, 10 * time.Millisecond

// beginDrop keeps the replies that are being made from being cached, and returns
// the inode's record as it was then.
func (k *kernelCache) beginDrop(ino uint64) kernelInode {
	k.mu.Lock()
	defer k.mu.Unlock()
	n := k.inodes[ino]
	if n == nil {
		k.droppedAt = time.Now()
		return kernelInode{}
	}
	n.droppedAt = time.Now()
	return *n
}

// notify drops an inode's attributes and, unless off is negative, pages.
func (k *kernelCache) notify(ino uint64, off, length int64) gofuse.Status {
	before := time.Now()
	status := k.notifier.InvalidateInode(k.top.nodeID(ino), off, length)
	k.with(ino, func(n *kernelInode) {
		now := time.Now()
		n.attrs.invalidated(before, now)
		n.ctime.invalidated(before, now)
	})
	return status
}

// DropAttrs implements engine.Kernel.
func (k *kernelCache) DropAttrs(ino uint64) {
	n := k.beginDrop(ino)
	if n.cached {
		defer k.with(ino, func(now *kernelInode) {
			if !now.attrsUntil.After(n.attrsUntil) {
				now.cached = false
				k.keep(ino, now)
			}
		})
	}
	if time.Now().After(n.attrsUntil) {
		return
	}
	// If the kernel doesn't know an inode that it has been told of, that reply is still on its way.
	for k.notify(ino, -1, 0) == gofuse.ENOENT && k.Knows(ino) && time.Now().Before(n.attrsUntil) {
		time.Sleep(time.Millisecond)
	}
	if n.newborn {
		// The kernel lets an invalidation find a new inode just before it fills in the attributes.
		for began := time.Now(); k.record(ino).newborn && time.Since(began) < replyPatience; {
			time.Sleep(pollStep)
		}
		k.notify(ino, -1, 0)
	}
	k.with(ino, func(now *kernelInode) {
		if now.attrsUntil.Equal(n.attrsUntil) {
			now.attrsUntil, now.pendingReplies, now.newborn = time.Time{}, pendingReplies{}, false
		}
	})
}

// entriesChanged ends a thread's change of a folder's entries. The kernel marks the
// folder's size and times as stale by itself, but would still cache a reply that is
// on its way. An invalidation prevents that, at the price of a GETATTR for the next path.
func (k *kernelCache) entriesChanged(dir uint64, thread uint32) {
	var overtaken bool
	k.with(dir, func(n *kernelInode) {
		n.changedAt = time.Now()
		overtaken = n.pendingReplies.besides(thread, n.changedAt)
	})
	if overtaken {
		k.DropAttrs(dir)
	}
}

// AwaitSize implements engine.Kernel. A read asks for the size and then for
// pages, and may get them under different leases. Were an invalidation to overtake the
// reader's next question, it would see the end of the file at the old size. A
// reader that is busy enough for that to be likely soon asks again.
func (k *kernelCache) AwaitSize(ino uint64, size int64) {
	for began := time.Now(); time.Since(began) < replyLag; time.Sleep(pollStep) {
		n, now := k.record(ino), time.Now()
		told := n.attrs.sure(now) || n.attrs.likely(now) && now.Sub(began) > replyPatience
		if !n.read || told && n.attrs.value.size == size {
			return
		}
	}
}

// DropPages implements engine.Kernel.
func (k *kernelCache) DropPages(ino uint64, off, length int64) {
	if k.beginDrop(ino).paged {
		k.notify(ino, off, length)
	}
}

// dropWritten drops the pages that a write has made stale.
func (k *kernelCache) dropWritten(ino uint64, off, length int64) {
	if k.record(ino).paged {
		k.notify(ino, off, length)
	}
}

// DropNames implements engine.Kernel.
func (k *kernelCache) DropNames(ino uint64, gone *wire.Name) {
	n := k.beginDrop(ino)
	if gone == nil {
		// The name is still right. Dropping a folder's would unmount what is below it.
		time.Sleep(time.Until(n.nameUntil))
		return
	}
	k.noteOldName(ino, gone)
	k.with(gone.Dir, func(dir *kernelInode) { dir.busyUntil = time.Now().Add(busyFolder) })
	if time.Since(n.nameUntil) > lateStart {
		return
	}
	names := []engine.Name{n.name}
	// The name differs from the record while this mount's own rename returns.
	if name := (engine.Name{Dir: gone.Dir, Name: string(gone.Name)}); name != n.name {
		names = append(names, name)
	}
	if !k.notifyNames(max(time.Until(n.nameUntil), lifeMargin), names...) {
		return
	}
	// A rename of this mount's may have had the folder's lock, and carried the cached name away.
	// Its new name is right for now, so that has to expire.
	if k.record(ino).name != n.name {
		time.Sleep(time.Until(n.nameUntil))
		return
	}
	k.with(ino, func(now *kernelInode) { now.nameUntil = time.Time{} })
}

// notifyNames drops names, and reports whether that was done in time. It needs
// the lock of their folder, whose holder may be waiting for the caller.
func (k *kernelCache) notifyNames(wait time.Duration, names ...engine.Name) bool {
	dropped := make(chan struct{})
	go func() {
		for _, name := range names {
			k.notifier.InvalidateEntry(k.top.nodeID(name.Dir), name.Name)
		}
		close(dropped)
	}()
	select {
	case <-dropped:
		return true
	case <-time.After(wait):
		return false
	}
}

// Evict implements engine.Kernel.
func (k *kernelCache) Evict(inos []uint64) {
	if k.prunes {
		k.notifier.Prune(inos)
		return
	}
	// Before Linux 6.18 an inode goes only with its name. A folder's is spared,
	// since that would unmount what is below it and fail getcwd there.
	for _, ino := range inos {
		if n := k.record(ino); n.name.Name != "" && !n.isFolder() {
			k.notifier.InvalidateEntry(k.top.nodeID(n.name.Dir), n.name.Name)
		}
	}
}
