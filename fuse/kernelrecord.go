package fuse

import (
	"time"

	"github.com/pfs/pfs/fuse/internal/device"
	"github.com/pfs/pfs/internal/ledger"
)

// The next daemon keeps only the leases of open files. What else the kernel has cached under this
// one's is dealt with in three ways: names are left to expire, attributes are dropped, and pages
// are dropped when their file is next opened, which is the only way to reach them.

// keep records an inode for the next daemon. It needs the mutex.
func (k *kernelCache) keep(ino uint64, n *kernelInode) {
	k.book.Put(&n.cell, &ledger.KernelInode{Ino: ino, Lookups: n.lookups, Type: n.kind, Paged: n.paged, Cached: n.cached})
}

// notePaged needs the mutex.
func (k *kernelCache) notePaged(ino uint64, n *kernelInode) {
	if !n.paged {
		n.paged = true
		k.keep(ino, n)
	}
}

// clearInherited returns once the kernel has no names or attributes left from the last daemon.
func clearInherited(notifier device.Notifier, from *ledger.Contents) {
	began := time.Now()
	if len(from.Known) > 1 {
		// This also gives the last replies time to be taken.
		time.Sleep(nameLife + lifeMargin)
	}
	for _, n := range from.Known {
		// Where nothing is cached the kernel's copy may be old, and a drop would make it discard the next.
		if n.Cached && time.Since(began) < attrLife+lifeMargin {
			notifier.InvalidateInode(top(from.Mount.Top).nodeID(n.Ino), -1, 0)
		}
	}
}

// inherit takes the last daemon's records, just before the first request.
func (k *kernelCache) inherit(from *ledger.Contents) {
	leased, now := map[uint64]bool{}, time.Now()
	for _, in := range from.Inodes {
		leased[in.Ino] = in.Paged
	}
	open := map[uint64]bool{}
	for _, h := range from.Handles {
		open[h.Ino] = true
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, r := range from.Known {
		n := &kernelInode{
			lookups: r.Lookups, kind: r.Type, acl: true,
			paged: r.Paged, read: r.Paged, inherited: r.Paged && (!open[r.Ino] || !leased[r.Ino]),
		}
		n.attrs.invalidatedAt, n.ctime.invalidatedAt = now, now
		if root := k.inodes[r.Ino]; root != nil {
			n.cell = root.cell
		}
		k.inodes[r.Ino] = n
		k.keep(r.Ino, n)
	}
}

// dropInherited is called before a file is opened.
func (k *kernelCache) dropInherited(ino uint64) {
	if k.record(ino).inherited {
		k.notify(ino, 0, 0)
		k.with(ino, func(n *kernelInode) { n.inherited = false })
	}
}
