// Package entries asks the metadata server for the entries of folders, and decides which of its
// answers the cache of package names may take and give out.
package entries

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/engine/icache"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/names"
	"github.com/pfs/pfs/internal/wire"
)

// An Inode is a cached inode, whose own type is T.
type Inode[T names.Inode] interface {
	names.Inode
	Lease() *leases.Inode
	Entry() *icache.Entry
	Names() *names.Node[T]
	// AwaitIntents returns once the server has the inode's intents. It may let go of the mutex.
	AwaitIntents(context.Context) error
}

// A Client is the rest of the engine.
type Client[T any] interface {
	// Inode returns one that stays in the cache until the mutex is let go. So does Install,
	// which takes a view into the cache.
	Inode(ino uint64) T
	Install(*wire.View) T
	// These ask the server, and let go of the mutex.
	Lookup(context.Context, *wire.LookupRequest) (*wire.LookupReply, error)
	ReadDir(context.Context, *wire.ReadDirRequest) (*wire.ReadDirReply, error)
}

// A Log is the client's intents. Only AwaitName lets go of the mutex.
type Log interface {
	Pending(ino uint64) bool
	Changing(dir uint64, entry string) bool
	AwaitName(ctx context.Context, dir uint64, entry string, deadline time.Time) error
}

// A Fetcher keeps the server's answers from contradicting the client's own changes. The monitor's
// mutex guards it, and its methods that take a context let go of that.
//
//   - The server is asked for a name only once it has the intents that change it.
//   - An answer is not recorded for a name that an intent has changed since.
//   - Nothing is given out of the cache for a name that a request under way may change.
type Fetcher[T Inode[T]] struct {
	mon     *monitor.Monitor
	client  Client[T]
	log     Log
	changes names.Changes
}

// NewFetcher returns a Fetcher that learns from changes of the requests under way.
func NewFetcher[T Inode[T]](mon *monitor.Monitor, client Client[T], log Log, changes names.Changes) *Fetcher[T] {
	return &Fetcher[T]{mon: mon, client: client, log: log, changes: changes}
}

// Cached returns the inode that a name leads to, which is the zero T if it is known to be missing.
func (f *Fetcher[T]) Cached(dir T, entry string) (child T, known bool) {
	if found, known := dir.Names().Find(entry); known && !f.changes.Has(dir.Lease().Ino(), entry) {
		return found, true
	}
	return child, false
}

// CachedListing returns all of a folder's entries, or nil.
func (f *Fetcher[T]) CachedListing(dir T) *names.Page {
	if f.changes.InFolder(dir.Lease().Ino()) {
		return nil
	}
	return dir.Names().Listing()
}

// Lookup asks the server for one of a folder's entries, and caches the answer if it can.
func (f *Fetcher[T]) Lookup(ctx context.Context, dir T, entry string, permissionsOnly bool) (*wire.LookupReply, error) {
	ino := dir.Lease().Ino()
	err := f.log.AwaitName(ctx, ino, entry, f.mon.Deadline())
	if err == nil && dir.Lease().Delegation().Unborn() {
		err = dir.AwaitIntents(ctx)
	}
	if err != nil {
		return nil, err
	}
	req := &wire.LookupRequest{Caller: &wire.Caller{}, Name: &wire.Name{Dir: ino, Name: []byte(entry)}, PermissionsOnly: permissionsOnly}
	reply, err := f.client.Lookup(ctx, req)
	if err != nil {
		return nil, err
	}
	f.client.Install(reply.Dir)
	if reply.Child != nil {
		f.client.Install(reply.Child).Names().SetCookie(reply.Cookie)
	}
	f.record(reply.Dir, entry, reply.Child)
	switch {
	case reply.Reserved && !f.log.Changing(ino, entry) && !f.changes.Has(ino, entry):
		dir.Names().RecordReserved(reply.Dir, entry)
	case !reply.Reserved && reply.Child == nil && reply.Dir.Delegated && reply.Dir.Lease.Shared():
		dir.Lease().GiveUp(wire.Lease_LEASE_HOLD) // which frees the names that were reserved in vain
	}
	return reply, nil
}

// ReadDir asks the server for a part of a listing, and caches what it can. It fills in the
// request's caller and folder.
func (f *Fetcher[T]) ReadDir(ctx context.Context, dir T, req *wire.ReadDirRequest) (*names.Page, error) {
	req.Caller, req.Dir = &wire.Caller{}, dir.Lease().Ino()
	if err := dir.AwaitIntents(ctx); err != nil {
		return nil, err
	}
	reply, err := f.client.ReadDir(ctx, req)
	if err != nil {
		return nil, err
	}
	if reply.Dir != nil {
		f.client.Install(reply.Dir)
	}
	page := &names.Page{Entries: make([]names.Entry, len(reply.Entries)), Last: reply.Last, Newest: reply.Newest}
	cachedAll := true
	for i, entry := range reply.Entries {
		page.Entries[i] = names.Entry{Name: string(entry.Name), Ino: entry.Ino, Type: entry.Type, Cookie: entry.Cookie}
		if entry.View == nil {
			cachedAll = false
			continue
		}
		f.client.Install(entry.View).Names().SetCookie(entry.Cookie)
		cachedAll = f.record(reply.Dir, page.Entries[i].Name, entry.View) && cachedAll
	}
	if reply.Dir != nil && dir.Lease().IsCurrent(reply.Dir) && !f.log.Pending(req.Dir) {
		dir.Names().RecordPage(page, req.After, cachedAll)
	}
	return page, nil
}

// Prefetch notes that a folder's cache lacked an entry or its content, and fetches
// those that follow if a program is going through the folder.
func (f *Fetcher[T]) Prefetch(ctx context.Context, dir T, cookie uint64) {
	dir.Names().Prefetch(cookie, func(req *wire.ReadDirRequest) *names.Page {
		dir.Entry().Pin()
		defer dir.Entry().Unpin()
		// Whoever needs what fails to come asks for it, and gets the error then.
		page, _ := f.ReadDir(ctx, dir, req)
		return page
	})
}
