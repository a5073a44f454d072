// Package pending stores the deletes and truncates that the I/O servers have yet to carry
// out. One is stored in the transaction that changes the file, and stays until the primary
// of its group reports it as done, so a server that was down catches up.
package pending

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const (
	// replyBytes bounds the operations of one reply.
	replyBytes = 64 << 10
	// maxRecent bounds the keys that a group remembers.
	maxRecent = 16
)

// Groups is what a Queue needs of the cluster. It is called under the DB's lock.
type Groups interface {
	// LedBy returns the groups of which a server is the primary.
	LedBy(server uint32) []uint32
	// WakePrimary has the heartbeat of a group's primary answered at once.
	WakePrimary(group uint32)
}

// A Queue has the pending operations of all groups. It is guarded by the DB's lock.
type Queue struct {
	db     txn.Keyspace
	groups Groups
	// truncated is told when a group has made a file's truncates, in the same transaction.
	truncated func(tx *txn.Tx, ino uint64, object *wire.Object) error
	index     map[uint32]*groupIndex
}

// A groupIndex is what is known of a group's stored operations without a scan.
type groupIndex struct {
	// recent has the keys of its latest ones. Looking those up spares a scan, which
	// steps over every version of a key that is set and deleted again and again.
	recent    map[string]struct{}
	unscanned bool // is false only if the group has no others
}

// New returns the queue that is stored in db.
func New(db txn.Keyspace, groups Groups, truncated func(tx *txn.Tx, ino uint64, object *wire.Object) error) *Queue {
	return &Queue{db: db, groups: groups, truncated: truncated, index: map[uint32]*groupIndex{}}
}

func (q *Queue) indexOf(group uint32) *groupIndex {
	if q.index[group] == nil {
		q.index[group] = &groupIndex{recent: map[string]struct{}{}, unscanned: true}
	}
	return q.index[group]
}

func keyOf(group uint32, name uint64) string { return tables.Pending.Key(uint64(group), name) }

// Delete queues the deletion of all of a file's objects.
func (q *Queue) Delete(tx *txn.Tx, n *wire.Inode) {
	q.addForFile(tx, n, true, func(int) []*wire.Cut { return nil })
}

// Truncate queues the cuts that each of a file's objects has to make.
func (q *Queue) Truncate(tx *txn.Tx, n *wire.Inode, cuts func(index int) []*wire.Cut) {
	q.addForFile(tx, n, false, cuts)
}

func (q *Queue) addForFile(tx *txn.Tx, n *wire.Inode, remove bool, cuts func(index int) []*wire.Cut) {
	byGroup := map[uint32]*wire.PendingOp{}
	for index, id := range n.AllGroups() {
		if byGroup[id] == nil {
			byGroup[id] = &wire.PendingOp{Ino: n.Ino, Delete: remove}
		}
		object := &wire.Object{Ino: n.ObjectIno(), Index: uint32(index), Group: id, Generation: n.Generation, Cuts: cuts(index)}
		byGroup[id].Objects = append(byGroup[id].Objects, object)
	}
	for _, op := range byGroup {
		q.Add(tx, op)
	}
}

// Add queues an operation whose objects have one name and group, in place of any that they had.
func (q *Queue) Add(tx *txn.Tx, op *wire.PendingOp) {
	group := op.Objects[0].Group
	key := keyOf(group, op.Objects[0].Ino)
	q.db.Put(tx, key, op)
	tx.OnCommit(func() {
		if g := q.indexOf(group); len(g.recent) < maxRecent {
			g.recent[key] = struct{}{}
		} else {
			g.unscanned = true
		}
		q.groups.WakePrimary(group)
	})
}

// Get returns what is pending for the objects of that name in a group, or nil.
func (q *Queue) Get(tx *txn.Tx, group uint32, name uint64) (*wire.PendingOp, error) {
	op := new(wire.PendingOp)
	if found, err := q.db.Get(tx, keyOf(group, name), op); !found || err != nil {
		return nil, err
	}
	return op, nil
}

// Finish deletes the operations that a primary has carried out, and returns once that is durable.
func (q *Queue) Finish(ctx context.Context, done []*wire.PendingOp) error {
	var last journal.Batch
	for _, op := range done {
		batch, err := q.db.Start(ctx, func(tx *txn.Tx) error { return q.finish(tx, op) })
		if last = max(last, batch); err != nil {
			return errors.Join(q.db.Await(last), err)
		}
	}
	return q.db.Await(last)
}

// finish leaves an operation that has taken the place of the one that is done.
func (q *Queue) finish(tx *txn.Tx, done *wire.PendingOp) error {
	if len(done.Objects) == 0 {
		return nil
	}
	first := done.Objects[0]
	if queued, err := q.Get(tx, first.Group, first.Ino); queued == nil || !proto.Equal(queued, done) {
		return err
	}
	q.db.Delete(tx, keyOf(first.Group, first.Ino))
	if done.Delete {
		return nil
	}
	return q.truncated(tx, done.Ino, first)
}
