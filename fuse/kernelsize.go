package fuse

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// An invalidation leaves the kernel with the size that it had. The one notification that changes
// a size is a store of bytes into the page cache, past that size. A real byte could overwrite what
// a program has just put in that page. But fuse_notify_store raises the size before it copies, so
// a store of a byte that can't be read raises the size, and then fails without touching the page.

// unreadableByte is empty if the memory could not be mapped, and a store of it does nothing.
var unreadableByte = sync.OnceValue(func() []byte {
	page, _ := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	return page[:min(len(page), 1)]
})

// storePatience bounds the wait for a store. Once it has raised the size it waits for the lock of
// the last page, whose reader may be waiting for a recall that waits for the caller.
const storePatience = time.Second

// RaiseSize implements engine.Kernel.
func (k *kernelCache) RaiseSize(ino uint64, size int64) {
	if n := k.record(ino); n.lookups == 0 || n.attrs.value.size >= size {
		return
	}
	before, stored := time.Now(), make(chan struct{})
	go func() {
		k.notifier.Store(k.top.nodeID(ino), size-1, unreadableByte())
		close(stored)
	}()
	select {
	case <-stored:
	case <-time.After(storePatience):
	}
	// Like an invalidation, it makes the kernel discard the replies that are on their way.
	k.with(ino, func(n *kernelInode) {
		now := time.Now()
		n.attrs.value.size = max(n.attrs.value.size, size)
		n.attrs.invalidated(before, now)
		n.ctime.invalidated(before, now)
	})
}
