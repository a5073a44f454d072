package pending

import (
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
	"github.com/pfs/pfs/server/internal/meta/txn/txntest"
)

// ownGroups is a cluster in which each server leads the group with its own id.
type ownGroups struct{ woken []uint32 }

func (*ownGroups) LedBy(server uint32) []uint32 { return []uint32{server} }
func (g *ownGroups) WakePrimary(group uint32)   { g.woken = append(g.woken, group) }

func deliver(t *testing.T, q *Queue, server uint32) (ops []*wire.PendingOp) {
	delivery := q.Deliver(server)
	txntest.Do(t, q.db, func(tx *txn.Tx) (err error) {
		ops, err = delivery.Next(tx)
		return err
	})
	return ops
}

func TestOperationsStayUntilTheyAreDone(t *testing.T) {
	db, groups := txntest.New(t), new(ownGroups)
	q := New(db, groups, nil)
	deliver(t, q, 1)
	txntest.Abort(t, db, func(tx *txn.Tx) error {
		q.Delete(tx, &wire.Inode{Ino: 1000, Groups: []uint32{1}})
		return nil
	})
	expect.Equal(t, "wakes by an aborted delete", len(groups.woken), 0)
	const count = 3 * maxRecent
	txntest.Do(t, db, func(tx *txn.Tx) error {
		for ino := range uint64(count) {
			q.Delete(tx, &wire.Inode{Ino: 2 + ino, Groups: []uint32{1, 2, 1}})
		}
		return nil
	})
	restarted := New(db, groups, nil)
	for server, queue := range map[uint32]*Queue{1: q, 2: restarted} {
		expect.Equal(t, "the first delivery", len(deliver(t, queue, server)), count)
		again := deliver(t, queue, server)
		expect.Equal(t, "the second delivery", len(again), count)
		expect.Equal(t, "the objects in this group", len(again[0].Objects), int(3-server))
		expect.NoError(t, queue.Finish(t.Context(), again))
		expect.Equal(t, "what is left", len(deliver(t, queue, server)), 0)
	}
}

func TestALaterTruncateIsNotTakenForDone(t *testing.T) {
	db, told := txntest.New(t), 0
	q := New(db, new(ownGroups), func(*txn.Tx, uint64, *wire.Object) error { told++; return nil })
	truncate := func(generation uint64) {
		txntest.Do(t, db, func(tx *txn.Tx) error {
			q.Truncate(tx, &wire.Inode{Ino: 2, Groups: []uint32{1}, Generation: generation}, func(int) []*wire.Cut { return nil })
			return nil
		})
	}
	truncate(1)
	first := deliver(t, q, 1)
	truncate(2)
	expect.NoError(t, q.Finish(t.Context(), first))
	second := deliver(t, q, 1)
	if len(second) != 1 || second[0].Objects[0].Generation != 2 || told != 0 {
		t.Fatalf("%v is left, and the namespace was told %d times", second, told)
	}
	expect.NoError(t, q.Finish(t.Context(), second))
	expect.Equal(t, "the times that the namespace was told", told, 1)
}
