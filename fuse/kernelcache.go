package fuse

import (
	"sync"
	"sync/atomic"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
)

const (
	attrLife = time.Second
	// nameLife is short because dropping a name needs its folder's lock, which a
	// call that waits for this very recall may hold. Then the name must run out.
	nameLife = 200 * time.Millisecond
	// lifeMargin covers the kernel's coarse clock, and its starting to count late.
	lifeMargin = 30 * time.Millisecond
	// busyFolder is how long after a name was dropped its folder gets none cached.
	busyFolder = 2 * time.Second
	// sizeSettles is how long a reply with a new size is given to take effect.
	sizeSettles = 10 * time.Millisecond
)

// kernelCache records what the kernel has been allowed to cache, and drops it
// when the engine is recalled.
//
// Any notice about an inode makes the kernel discard the attribute replies that
// are on their way, and go on with the size that it had. So a notice is sent only
// if something is cached, and a reply that changes the size caches nothing.
type kernelCache struct {
	server *gofuse.Server
	// drops counts the calls to drop anything. What the engine said before one of
	// them may have been recalled since, and must not be cached.
	drops atomic.Uint64

	mu     sync.Mutex
	inodes map[uint64]*kernelInode
}

type kernelInode struct {
	lookups    uint64
	folder     bool
	size       int64 // as last told
	sizeAt     time.Time
	attrsUntil time.Time
	// acl is set if the kernel may have an ACL, which it keeps until it next asks
	// for attributes.
	acl   bool
	paged bool
	// At most one name of an inode is cached at a time.
	name      engine.Name
	nameUntil time.Time
	busyUntil time.Time // of a folder
}

// A ticket is the count of drops before a call to the engine.
type ticket uint64

func newKernelCache(server *gofuse.Server) *kernelCache {
	return &kernelCache{server: server, inodes: map[uint64]*kernelInode{wire.RootIno: {lookups: 1, folder: true}}}
}

func (k *kernelCache) ticket() ticket { return ticket(k.drops.Load()) }

// with runs update on the inode's record, if the kernel knows the inode.
func (k *kernelCache) with(ino uint64, update func(*kernelInode)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if n := k.inodes[ino]; n != nil {
		update(n)
	}
}

// entry counts a reply that names an inode, and returns how long the kernel may
// keep the name and the attributes.
func (k *kernelCache) entry(t ticket, name engine.Name, attr engine.Attr) (nameFor, attrsFor time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	n, now := k.inodes[attr.Ino], time.Now()
	if n == nil {
		n = &kernelInode{size: attr.Size, name: name, folder: attr.Type() == gofuse.S_IFDIR}
		k.inodes[attr.Ino] = n
	}
	n.lookups++
	if n.acl {
		attr.Cache = 0
	}
	dir := k.inodes[name.Dir]
	free := n.name == name || now.After(n.nameUntil)
	if t == k.ticket() && free && dir != nil && now.After(dir.busyUntil) && attr.NameCache > nameLife {
		n.name, n.nameUntil, nameFor = name, now.Add(nameLife+lifeMargin), nameLife
	}
	return nameFor, k.tell(t, n, attr, now)
}

// attrs notes a reply with attributes, and returns how long the kernel may keep them.
func (k *kernelCache) attrs(t ticket, attr engine.Attr) (life time.Duration) {
	k.with(attr.Ino, func(n *kernelInode) { life = k.tell(t, n, attr, time.Now()) })
	return life
}

func (k *kernelCache) tell(t ticket, n *kernelInode, attr engine.Attr, now time.Time) time.Duration {
	if n.size != attr.Size && !n.folder {
		n.size, n.sizeAt = attr.Size, now
		return 0
	}
	if t != k.ticket() || attr.Cache <= attrLife {
		return 0
	}
	// The kernel starts to count when the caller runs again, which may be much later.
	n.attrsUntil = now.Add(2 * attrLife)
	return attrLife
}

// renamed follows the kernel as it moves a cached name.
func (k *kernelCache) renamed(ino uint64, from, to engine.Name) {
	k.with(ino, func(n *kernelInode) {
		if n.name == from {
			n.name = to
		}
	})
}

func (k *kernelCache) forget(ino, lookups uint64) {
	k.with(ino, func(n *kernelInode) {
		if n.lookups -= min(lookups, n.lookups); n.lookups == 0 && ino != wire.RootIno {
			delete(k.inodes, ino)
		}
	})
}

// beginDrop counts a drop, and returns the inode's record as it was then.
func (k *kernelCache) beginDrop(ino uint64) (n kernelInode) {
	k.drops.Add(1)
	k.with(ino, func(known *kernelInode) { n = *known })
	return n
}

// Knows implements engine.Kernel.
func (k *kernelCache) Knows(ino uint64) (known bool) {
	k.with(ino, func(*kernelInode) { known = true })
	return known
}

// DropAttrs implements engine.Kernel.
func (k *kernelCache) DropAttrs(ino uint64) {
	n := k.beginDrop(ino)
	if time.Now().After(n.attrsUntil) {
		return
	}
	time.Sleep(time.Until(n.sizeAt.Add(sizeSettles)))
	// An inode that is counted here and unknown there is still on its way.
	for k.server.InodeNotify(ino, -1, 0) == gofuse.ENOENT && k.Knows(ino) && time.Now().Before(n.attrsUntil) {
		time.Sleep(time.Millisecond)
	}
	k.with(ino, func(now *kernelInode) {
		if now.attrsUntil.Equal(n.attrsUntil) {
			now.attrsUntil = time.Time{}
		}
	})
}

// DropPages implements engine.Kernel.
func (k *kernelCache) DropPages(ino uint64, off, length int64) {
	if n := k.beginDrop(ino); n.paged {
		time.Sleep(time.Until(n.sizeAt.Add(sizeSettles)))
		k.server.InodeNotify(ino, off, length)
	}
}

// wrote drops the pages that a direct write has made stale.
func (k *kernelCache) wrote(ino uint64, off, length int64) {
	var paged bool
	if k.with(ino, func(n *kernelInode) { paged = n.paged }); paged {
		k.server.InodeNotify(ino, off, length)
	}
}

// DropNames implements engine.Kernel.
func (k *kernelCache) DropNames(ino uint64, gone *wire.Name) {
	n := k.beginDrop(ino)
	names := []engine.Name{n.name}
	if gone != nil {
		// The name differs from the record while this mount's own rename returns.
		if name := (engine.Name{Dir: gone.Dir, Name: string(gone.Name)}); name != n.name {
			names = append(names, name)
		}
		k.with(gone.Dir, func(dir *kernelInode) { dir.busyUntil = time.Now().Add(busyFolder) })
	}
	left := time.Until(n.nameUntil)
	if left <= 0 {
		return
	}
	dropped := make(chan struct{})
	go func() {
		for _, name := range names {
			k.server.EntryNotify(name.Dir, name.Name)
		}
		close(dropped)
	}()
	select {
	case <-dropped:
	case <-time.After(left):
	}
}

// Evict implements engine.Kernel.
func (k *kernelCache) Evict(inos []uint64) {
	if k.server.PruneNotify(inos) != gofuse.ENOSYS {
		return
	}
	// Before Linux 6.18 an inode goes only with its name. A folder's is spared,
	// since that would unmount what is below it and fail getcwd there.
	for _, ino := range inos {
		var n kernelInode
		if k.with(ino, func(known *kernelInode) { n = *known }); n.name.Name != "" && !n.folder {
			k.server.EntryNotify(n.name.Dir, n.name.Name)
		}
	}
}
