package txn

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/server/internal/meta/journal"
)

// A Tx is one operation, over all its attempts. It may be used only by the function that
// it was given to.
type Tx struct {
	// User is who asked for the operation, or nil for the cluster key.
	User *auth.User
	// Began is when the first attempt began, and Now when this one did.
	Began, Now time.Time

	db     *DB
	locals []local
	atEnd  []func()

	// These belong to one attempt.
	buffers           []Buffer
	onCommit, onAbort []func()
	prefetched        []decoded
	writes            []journal.Write
	needs             journal.Batch // the newest batch that the result depends on
	committing        bool
	// unencoded has the writes of the commit that ended the operation.
	unencoded []journal.Write

	// room is enough for the lists of most operations, so they need not grow under the lock.
	room struct {
		locals            [2]local
		atEnd             [1]func()
		buffers           [2]Buffer
		onCommit, onAbort [4]func()
		prefetched        [3]decoded
		writes            [9]journal.Write
	}
}

func newTx(db *DB, user *auth.User) *Tx {
	tx := &Tx{User: user, Began: time.Now(), db: db}
	room := &tx.room
	tx.locals, tx.atEnd, tx.buffers, tx.prefetched = room.locals[:0], room.atEnd[:0], room.buffers[:0], room.prefetched[:0]
	tx.onCommit, tx.onAbort, tx.writes = room.onCommit[:0], room.onAbort[:0], room.writes[:0]
	return tx
}

// A Buffer holds changed records of an attempt in decoded form.
type Buffer interface {
	// Dirty reports whether Flush would write anything.
	Dirty() bool
	// Flush writes the records. It is called at each commit, and can't fail.
	Flush()
}

func (tx *Tx) try(op func(*Tx) error) (err error) {
	tx.Now, tx.buffers, tx.needs = tx.db.mu.lockedAt, tx.buffers[:0], 0
	if tx.db.Admit != nil {
		err = tx.db.Admit(tx)
	}
	if err == nil {
		err = op(tx)
	}
	if err == nil {
		tx.unencoded = tx.commit()
		return nil
	}
	for _, undo := range slices.Backward(tx.onAbort) {
		undo()
	}
	tx.onCommit, tx.onAbort, tx.writes = tx.onCommit[:0], tx.onAbort[:0], tx.writes[:0]
	tx.db.step++
	return err
}

func (tx *Tx) end() {
	for _, f := range tx.atEnd {
		f()
	}
}

// Join adds a buffer to the attempt.
func (tx *Tx) Join(b Buffer) { tx.buffers = append(tx.buffers, b) }

// OnCommit puts off a change of memory until the attempt commits. The change may write records.
func (tx *Tx) OnCommit(change func()) { tx.onCommit = append(tx.onCommit, change) }

// OnAbort says how to undo a change of memory, unless the attempt commits.
func (tx *Tx) OnAbort(undo func()) { tx.onAbort = append(tx.onAbort, undo) }

// Defer has f called under the lock after the last attempt, whatever its result.
func (tx *Tx) Defer(f func()) { tx.atEnd = append(tx.atEnd, f) }

// Dirty reports whether the attempt has changes that it has not committed.
func (tx *Tx) Dirty() bool {
	return len(tx.writes)+len(tx.onCommit) > 0 || slices.ContainsFunc(tx.buffers, Buffer.Dirty)
}

// Commit makes the changes so far stand, even if the attempt then fails. An attempt that
// succeeds is committed without a call, which is cheaper: Commit encodes its records under the lock.
func (tx *Tx) Commit() { encode(tx.commit()) }

func encode(writes []journal.Write) {
	for i := range writes {
		writes[i].Encode()
	}
}

// commit returns the writes, which the journal now has.
func (tx *Tx) commit() []journal.Write {
	tx.committing = true
	tx.runOnCommit()
	for _, b := range tx.buffers {
		b.Flush()
	}
	tx.runOnCommit()
	writes := tx.writes
	if len(writes) > 0 {
		tx.needs = tx.db.journal.Append(writes)
	}
	tx.onAbort, tx.writes, tx.committing = tx.onAbort[:0], writes[len(writes):], false
	tx.db.step++
	return writes
}

func (tx *Tx) runOnCommit() {
	for i := 0; i < len(tx.onCommit); i++ { // a change may add another
		tx.onCommit[i]()
	}
	tx.onCommit = tx.onCommit[:0]
}

// CommitState is Commit for changes that other operations see in memory, without reading
// a record. Any of those may have seen them, so all later replies wait until they are durable.
func (tx *Tx) CommitState() {
	tx.Commit()
	tx.db.stateBatch = max(tx.db.stateBatch, tx.needs)
}

// Needs returns the batch that the result so far depends on.
func (tx *Tx) Needs() journal.Batch { return tx.needs }

// OpenBatch returns the batch that the attempt's writes will be in.
func (tx *Tx) OpenBatch() journal.Batch { return tx.db.journal.Open() }

// DependOn makes the reply wait for a batch.
func (tx *Tx) DependOn(batch journal.Batch) { tx.needs = max(tx.needs, batch) }

// A Local gives each operation a value of its own, which outlives the attempts. It is told
// from others by its address, so it must not be copied.
type Local[T any] struct{ _ byte }

type local struct{ key, value any }

// Of returns the operation's value. It is zero if first is set.
func (l *Local[T]) Of(tx *Tx) (value *T, first bool) {
	for _, each := range tx.locals {
		if each.key == l {
			return each.value.(*T), false
		}
	}
	value = new(T)
	tx.locals = append(tx.locals, local{l, value})
	return value, true
}
