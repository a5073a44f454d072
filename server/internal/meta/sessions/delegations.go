package sessions

import (
	"maps"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/lease/holders"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const (
	// recallPoll is how often an operation that has recalled many leases looks whether they are back.
	recallPoll = time.Millisecond
	// logRoom is the disk that the store may need for one session's log, which it writes more than once.
	logRoom = 4 * wire.MaxLogBytes
)

// Delegations is a [Call] as far as it concerns the leases under which clients answer changes by
// themselves. Package lease has the rules.
type Delegations Call

// Delegations returns that side of the call.
func (c *Call) Delegations() *Delegations { return (*Delegations)(c) }

// Inspect returns a retry until what is stored of the inode is up to date: all of it, or with
// partial its permissions and the entry of that name, which may be nil. The server's own work
// recalls nothing. It sees each session's changes up to some point.
func (d *Delegations) Inspect(ino uint64, partial bool, name []byte) error {
	if d.request.Session == 0 || d.ignoresDelegations || d.table.leases.Inspect(&d.request, ino, holders.Look{Partial: partial, Name: name}, d.tx.Now) {
		return nil
	}
	return (*Call)(d).RetryUntil(time.Time{})
}

// Ignore makes the operation see inodes as the server's own work does.
func (d *Delegations) Ignore() { d.ignoresDelegations = true }

// Wanted reports whether the session may have delegations. One of a user key may not, since the
// server has to check each of its changes. Nor may any, unless the store has room for all logs.
func (d *Delegations) Wanted() bool {
	s := (*Call)(d).session()
	if s == nil || !s.logsIntents || s.uid != nil || d.tx.User != nil {
		return false
	}
	logs := len(d.table.logging)
	if _, counted := d.table.logging[s.id]; !counted {
		logs++
	}
	return d.table.hasRoomFor(logs)
}

func (t *Table) hasRoomFor(logs int) bool { return t.db.Room()/logRoom >= uint64(logs) }

// superviseLogs keeps count of the sessions that may have intents, and recalls all delegations while
// the store could still take what those have. An intent can't be refused, and a store must never fill up.
func (t *Table) superviseLogs(now time.Time) {
	// A client gives up a delegation that it doesn't use, or else it is silent and gets evicted.
	maps.DeleteFunc(t.logging, func(id uint64, usedAt time.Time) bool { return t.sessions[id] == nil || now.Sub(usedAt) > 2*t.timeout })
	t.recallIfShort(now)
}

func (t *Table) recallIfShort(now time.Time) {
	if !t.hasRoomFor(len(t.logging)) {
		t.leases.RecallDelegations(now)
	}
}

// Paused reports whether all delegations are being recalled.
func (d *Delegations) Paused() bool { return d.table.leases.Paused(d.tx.Now) }

// OfferFolder returns the lease under which a folder that the session has changed may be delegated, or none.
func (d *Delegations) OfferFolder(ino uint64) wire.Lease {
	return d.table.leases.OfferFolder(&d.request, ino, d.tx.Now)
}

// OfferSole returns the lease under which an inode that no other session holds may be delegated, or none.
func (d *Delegations) OfferSole(ino uint64) wire.Lease {
	return d.table.leases.OfferSole(&d.request, ino, d.tx.Now)
}

// Delegate makes a delegation of a write lease that this attempt has granted.
func (d *Delegations) Delegate(ino uint64) {
	d.table.leases.Delegate(ino, d.request.Session)
	d.table.logging[d.request.Session] = d.tx.Now
}

// DelegateNew records the delegation that a client has of each inode that it makes by an intent.
// No reply tells of it, so its seq is 0.
func (d *Delegations) DelegateNew(ino uint64) {
	(*Call)(d).checkpoint(ino)
	d.table.leases.Restore(ino, d.request.Session, wire.Lease_LEASE_EXCLUSIVE, true, 0)
	d.Delegate(ino)
}

// Describe says in a view whether its grant is a delegation.
func (d *Delegations) Describe(view *wire.View) {
	leases, ino := d.table.leases, view.Inode.Ino
	if view.Delegated = view.Lease.Writes() && leases.Holders(ino).DelegatedTo(d.request.Session); view.Delegated {
		view.Sole = view.Lease == wire.Lease_LEASE_EXCLUSIVE && leases.Holders(ino).Sole(d.request.Session)
	}
}

// Reserve keeps a free name for the session if it shares the folder, and reports whether it has.
// A reservation that the client never hears of only costs a recall.
func (d *Delegations) Reserve(name *wire.Name) bool {
	return d.table.leases.Holders(name.Dir).Reserve(d.request.Session, name.Name)
}

// Unreserve ends the reservation of a name that the attempt takes.
func (d *Delegations) Unreserve(name *wire.Name) {
	if (*Call)(d).Lease(name.Dir) == wire.Lease_LEASE_SHARED_WRITE {
		d.tx.OnCommit(func() { d.table.leases.Holders(name.Dir).Unreserve(d.request.Session, name.Name) })
	}
}

// Clear asks other sessions to let go of a folder's files, and returns a retry until they have
// or the operation is as old as patience.
func (d *Delegations) Clear(dir uint64, files []*wire.Entry, patience time.Duration) error {
	waiting := false
	for _, entry := range files {
		waiting = d.table.leases.Clear(&d.request, entry.Ino, &wire.Name{Dir: dir, Name: entry.Name}) || waiting
	}
	if waiting && d.tx.Now.Sub(d.tx.Began) < patience {
		return txn.RetryAfter(nil, recallPoll)
	}
	return nil
}

// RecallDelegations returns a retry until no session has one. All changes that clients have
// answered are then stored, and stay the last ones until the attempt ends.
func (t *Table) RecallDelegations(tx *txn.Tx) error {
	if t.InGrace() || t.leases.RecallDelegations(tx.Now) {
		return txn.RetryWhen(nil, tx.Now.Add(recallPoll))
	}
	return nil
}
