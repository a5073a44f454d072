package fuse

import (
	"sync"
	"time"

	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/namespace/locks"
)

// releaseLag is how long after a close its Release may still be to come.
const releaseLag = 500 * time.Millisecond

// lockOwners records through which open file each owner last locked an inode,
// since the kernel names no owner at the last close.
//
// The owner of a flock or an OFD lock is the address of the kernel's open file,
// and the next open can get that address before the Release of the last one has
// been served. The old locks must then go before the new ones are taken.
type lockOwners struct {
	book *ledger.Ledger

	mu     sync.Mutex
	inodes map[uint64]map[locks.Owner]*openFile
}

// claim notes that the owner is about to lock through f.
func (o *lockOwners) claim(f *openFile, owner locks.Owner) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if last := o.inodes[f.Ino()][owner]; last != nil && last != f && last.flushed {
		// If no Release comes, the owner is a process whose child closed the file.
		o.await(last, time.After(releaseLag))
		if last.releasing {
			o.await(last, nil)
		}
	}
	o.set(f, owner)
}

// set needs the mutex.
func (o *lockOwners) set(f *openFile, owner locks.Owner) {
	if o.inodes == nil {
		o.inodes = map[uint64]map[locks.Owner]*openFile{}
	}
	if o.inodes[f.Ino()] == nil {
		o.inodes[f.Ino()] = map[locks.Owner]*openFile{}
	}
	if f.unlocked == nil {
		f.unlocked = make(chan struct{})
	}
	if last := o.inodes[f.Ino()][owner]; last != f {
		o.inodes[f.Ino()][owner] = f
		if o.keep(f); last != nil {
			o.keep(last)
		}
	}
}

func (o *lockOwners) keep(f *openFile) { f.keep(o.book, o.of(f)) }

// restate renews the file's record, after a change of something other than its owners.
func (o *lockOwners) restate(f *openFile) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.keep(f)
}

// inherit takes a file of the last daemon's, before any request.
func (o *lockOwners) inherit(f *openFile, owners []*ledger.LockOwner) {
	f.keep(o.book, nil)
	for _, owner := range owners {
		o.set(f, locks.Owner{ID: owner.Id, Flock: owner.Flock})
	}
}

func (o *lockOwners) await(f *openFile, late <-chan time.Time) {
	o.mu.Unlock()
	defer o.mu.Lock()
	select {
	case <-f.unlocked:
	case <-late:
	}
}

// flush notes that a process has closed a descriptor of f, and returns the other
// owners who have locked through f.
func (o *lockOwners) flush(f *openFile, process locks.Owner) []locks.Owner {
	o.mu.Lock()
	defer o.mu.Unlock()
	first := !f.flushed
	f.flushed = true
	if o.remove(f.Ino(), process); first && f.unlocked != nil {
		o.keep(f)
	}
	return o.of(f)
}

// release calls unlock for each owner who has locked through f, and forgets them.
func (o *lockOwners) release(f *openFile, unlock func(locks.Owner)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if f.unlocked == nil {
		return
	}
	f.releasing = true
	for _, owner := range o.of(f) {
		o.mu.Unlock()
		unlock(owner)
		o.mu.Lock()
		o.remove(f.Ino(), owner)
	}
	close(f.unlocked)
}

func (o *lockOwners) of(f *openFile) (owners []locks.Owner) {
	for owner, through := range o.inodes[f.Ino()] {
		if through == f {
			owners = append(owners, owner)
		}
	}
	return owners
}

func (o *lockOwners) remove(ino uint64, owner locks.Owner) {
	through := o.inodes[ino][owner]
	if delete(o.inodes[ino], owner); len(o.inodes[ino]) == 0 {
		delete(o.inodes, ino)
	}
	if through != nil {
		o.keep(through)
	}
}
