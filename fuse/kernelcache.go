package fuse

import (
	"sync"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/pfs/pfs/fuse/internal/device"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/ledger"
)

const (
	// attrLife is how long the kernel may cache attributes.
	attrLife = time.Second
	// newbornLife is the shortest timeout that the kernel can be given. It covers
	// the permission check that follows a create.
	newbornLife = time.Nanosecond
	// nameLife is short because dropping a name needs its folder's lock, which a
	// call that waits for this very recall may hold. Then the recall has to wait
	// until the name expires.
	nameLife = 200 * time.Millisecond
	// lifeMargin covers the kernel's coarse clock.
	lifeMargin = 30 * time.Millisecond
	// lateStart covers a busy machine: the kernel starts to count a timeout only when
	// the caller runs again.
	lateStart = 2 * time.Second
	// busyFolder is how long no name of a folder is cached after one had to be dropped.
	busyFolder = 2 * time.Second
)

// kernelCache records what the kernel has been allowed to cache, and drops it
// when the engine is recalled.
//
// Any invalidation of an inode makes the kernel discard the attribute replies that
// are on their way, and go on with the size and mode that it had. So one is sent
// only if something is cached, and attributes are cached only once the kernel is
// known to have them: see kernelCopy.
type kernelCache struct {
	notifier device.Notifier
	prunes   bool
	book     *ledger.Ledger
	top      top

	mu       sync.Mutex
	inodes   map[uint64]*kernelInode
	oldNames oldNames
	// droppedAt stands in for that of the inodes that have no record.
	droppedAt time.Time
}

type kernelInode struct {
	lookups uint64
	kind    uint32 // the bits of the mode that give the type
	cell    ledger.Cell
	// cached is set from a reply with cacheable attributes until they are next dropped.
	cached bool
	// inherited is set if the kernel may have pages from an earlier daemon, under no lease.
	inherited bool
	attrs     kernelCopy[keyAttrs]
	// ctime stands for the other attributes. The kernel marks a reply as cached just
	// before it stores it, so if they have changed, another core could get the old ones.
	ctime kernelCopy[int64]
	// What the engine said before droppedAt may have been recalled since.
	droppedAt  time.Time
	attrsUntil time.Time
	// changedAt is droppedAt for the attributes alone, which this mount changed.
	changedAt      time.Time
	pendingReplies pendingReplies
	// newborn is set while the kernel may not have taken the reply that made the inode.
	newborn bool
	// acl is set if the kernel may have an ACL, which it keeps until it next asks
	// for attributes.
	acl bool
	// paged is set if the kernel may have pages, and read if it has asked for any.
	paged, read bool
	// pageReads are the latest of those requests.
	pageReads pendingReplies
	// At most one name of an inode is cached at a time.
	name      engine.Name
	nameUntil time.Time
	busyUntil time.Time // of a folder
	// namedAt is when the kernel last came to the inode by a name, and not by a file handle.
	namedAt time.Time
}

// A request is a call of the kernel's whose reply may be cached.
type request struct {
	thread  uint32
	arrived time.Time
	// forced is set if the kernel takes the reply even when an invalidation has overtaken
	// it, so that its attributes can't be cached.
	forced bool
	// newborn is set if the request made the inode. Then no invalidation can find the
	// inode until the kernel is taking the reply.
	newborn bool
}

// asking describes a request that only looks, and whose reply the kernel may discard.
func asking(in *gofuse.InHeader) request { return request{thread: in.Pid, arrived: time.Now()} }

// changing describes a request that changes something, whose reply the kernel always takes.
func changing(in *gofuse.InHeader) request {
	return request{thread: in.Pid, arrived: time.Now(), forced: true}
}

func (n *kernelInode) isFolder() bool { return n.kind == gofuse.S_IFDIR }

func newKernelCache(notifier device.Notifier, prunes bool, book *ledger.Ledger, top top) *kernelCache {
	root := &kernelInode{lookups: 1, kind: gofuse.S_IFDIR}
	k := &kernelCache{notifier: notifier, prunes: prunes, book: book, top: top, oldNames: oldNames{}, inodes: map[uint64]*kernelInode{uint64(top): root}}
	k.keep(uint64(top), root)
	return k
}

// with runs update on the inode's record, if the kernel knows the inode.
func (k *kernelCache) with(ino uint64, update func(*kernelInode)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if n := k.inodes[ino]; n != nil {
		update(n)
	}
}

// record returns a copy of the inode's record, or an empty one.
func (k *kernelCache) record(ino uint64) (n kernelInode) {
	k.with(ino, func(known *kernelInode) { n = *known })
	return n
}

// entry counts a reply that names an inode, and returns how long the kernel may
// keep the name and the attributes. The name is zero if a file handle led to the inode.
func (k *kernelCache) entry(r request, name engine.Name, attr engine.Attr) (nameFor, attrsFor time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	n, now := k.inodes[attr.Ino], time.Now()
	if n == nil {
		n = &kernelInode{kind: attr.Type(), droppedAt: k.droppedAt, name: name}
		n.attrs, n.ctime = firstCopy(keyAttrsOf(attr)), firstCopy(attr.Ctime)
		k.inodes[attr.Ino] = n
	}
	n.lookups++
	defer k.keep(attr.Ino, n)
	delete(k.oldNames, name)
	k.oldNames.forget(n.name, attr.Ino)
	if n.acl {
		attr.Cache = 0
	}
	if name == (engine.Name{}) {
		return 0, n.tell(r, attr, now)
	}
	if n.namedAt = now; n.isFolder() {
		n.name = name // the kernel moves a folder's one name
	}
	dir := k.inodes[name.Dir]
	free := n.name == name || now.After(n.nameUntil)
	if r.arrived.After(n.droppedAt) && free && dir != nil && now.After(dir.busyUntil) && attr.NameCache > nameLife {
		n.name, n.nameUntil, nameFor = name, now.Add(nameLife+lifeMargin), nameLife
	}
	return nameFor, n.tell(r, attr, now)
}

// attrs notes a reply with attributes, and returns how long the kernel may keep them.
func (k *kernelCache) attrs(r request, attr engine.Attr) (life time.Duration) {
	k.with(attr.Ino, func(n *kernelInode) {
		was := n.cached
		if life = n.tell(r, attr, time.Now()); n.cached != was {
			k.keep(attr.Ino, n)
		}
	})
	return life
}

func (n *kernelInode) tell(r request, attr engine.Attr, now time.Time) time.Duration {
	n.attrs.tell(r, keyAttrsOf(attr), now)
	n.ctime.tell(r, attr.Ctime, now)
	stored := n.attrs.sure(now) && n.ctime.sure(now)
	if r.forced && !r.newborn || !stored || !r.arrived.After(n.droppedAt) || !r.arrived.After(n.changedAt) || attr.Cache <= attrLife {
		return 0
	}
	life := attrLife
	if r.newborn {
		life, n.newborn = newbornLife, true
	}
	n.attrsUntil, n.cached = now.Add(life+lateStart), true
	n.pendingReplies.add(r.thread, now)
	return life
}

// paging notes that a thread's read is about to fill pages.
func (k *kernelCache) paging(ino uint64, thread uint32) {
	k.with(ino, func(n *kernelInode) {
		k.notePaged(ino, n)
		n.read = true
		n.pageReads.add(thread, time.Now())
		n.attrs.heardFrom(thread)
		n.ctime.heardFrom(thread)
	})
}

// grew follows the kernel as it raises a size by itself.
func (k *kernelCache) grew(ino uint64, size int64) {
	k.with(ino, func(n *kernelInode) { n.attrs.value.size, n.newborn = max(n.attrs.value.size, size), false })
}

// opened notes that a call which may have made the inode has returned.
func (k *kernelCache) opened(ino uint64) {
	k.with(ino, func(n *kernelInode) { n.newborn = false })
}

// renamed follows the kernel as it moves a cached name.
func (k *kernelCache) renamed(ino uint64, from, to engine.Name) {
	k.with(ino, func(n *kernelInode) {
		if delete(k.oldNames, to); n.name == from {
			n.name = to
		}
	})
}

// elsewhere returns the kernel's name for a folder, if that is not in dir.
func (k *kernelCache) elsewhere(ino, dir uint64) (engine.Name, bool) {
	n := k.record(ino)
	return n.name, n.isFolder() && n.name.Dir != dir && n.name.Dir != 0
}

func (k *kernelCache) forget(ino, lookups uint64) {
	k.with(ino, func(n *kernelInode) {
		if n.lookups -= min(lookups, n.lookups); n.lookups > 0 || ino == uint64(k.top) {
			k.keep(ino, n)
			return
		}
		k.book.Drop(&n.cell)
		if n.droppedAt.After(k.droppedAt) {
			k.droppedAt = n.droppedAt
		}
		k.oldNames.forget(n.name, ino)
		delete(k.inodes, ino)
	})
}

// Knows implements engine.Kernel.
func (k *kernelCache) Knows(ino uint64) bool { return k.record(ino).lookups > 0 }
