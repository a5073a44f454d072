package leases

import (
	"context"

	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
)

// An Owner keeps the rest of what the client knows of one inode. It is called with the
// mutex, and only Fetch and Commit may let go of it.
type Owner interface {
	Caches
	Writes
	// Fetch asks the server about the inode, and installs the view that comes back.
	Fetch(context.Context, *wire.AcquireRequest) error
	// Opens returns how many files are open on the inode, and how many of them for writing.
	Opens() (files, writers int)
	// Running reports whether any of them was opened to run as a program.
	Running() bool
	// Activate has the inode looked at from time to time, to see if its lease is still needed.
	Activate()
	// Restate follows a change of the lease, of its pass, or of whether the kernel may have pages.
	Restate()
	// Path names the file in the log.
	Path() string
}

// Caches is what is cached under a lease.
type Caches interface {
	// LacksInline reports whether the file has inline bytes that are not cached.
	LacksInline() bool
	// Invalidate drops all that needs a lease which allows caching.
	Invalidate()
	// AwaitIntents returns once the inode's intents are durable or lost, unless a commit is to
	// follow, which waits for them. It lets go of the mutex.
	AwaitIntents() error
	// DropNames forgets the names that lead to the inode.
	DropNames()
}

// Writes is the changes made under a lease, which must reach the servers before it goes.
type Writes interface {
	// Size returns the size of the file with those changes.
	Size() int64
	// Quiesce sends what is buffered, and reports whether all of it has arrived and no
	// commit is under way. The inode's Changed fires when that may have become true.
	Quiesce() bool
	// WriteFailed reports whether any of the writes has failed.
	WriteFailed() bool
	// PrepareCommit returns a commit of the changes, or nil if there are none.
	PrepareCommit() *wire.CommitRequest
	// Commit sends that commit, however long it takes.
	Commit(*session.Session, *wire.CommitRequest) error
}
