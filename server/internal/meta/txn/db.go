// Package txn runs the metadata server's transactions over its store. It knows nothing of what
// the records mean.
//
// An operation has three parts, of which only the middle one runs for one operation at a time.
// First it decodes the records that it expects to need (see [Prefetch]). Then it decides and
// makes its change, in an attempt under the one lock of the [DB]. Last it encodes what it has
// written (see [Keyspace.PutLater]), and waits for the store. Operations on different folders
// share no records but counters, so their first and last parts run side by side. Where two do
// share a record, the later one finds it changed, and decodes it again under the lock.
//
// The lock also guards the memory of the packages above this one.
// An attempt never blocks. Where it would have to, it returns a retry (see [Retry]), and runs
// again from its start when the key has been loaded or the lease has been released.
//
// An attempt that fails or retries leaves nothing behind. Its writes are buffered until it
// commits, and each package that keeps records in memory changes them either in
// [Tx.OnCommit], or together with a [Tx.OnAbort] that undoes the change. What can't be undone,
// such as a decision about groups or the end of a session, is made by a method that calls
// [Tx.Commit] before it returns. That commits all of the attempt so far, so such a method says so.
package txn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/store"
)

// MaxWait is how long one operation may wait to be woken. A server can't tell when a
// caller has gone, so it gives up, and a caller that still cares asks again.
const MaxWait = 15 * time.Second

const cacheBytes = 96 << 20

// A DB is a store with a lock that orders all operations on it.
type DB struct {
	// Admit, if it is set, runs under the lock before each attempt, and may refuse it.
	// It must be set before the first operation.
	Admit func(*Tx) error

	store   store.Store
	journal *journal.Journal
	failed  chan error

	// mu is never held over I/O.
	mu timedMutex
	// stateBatch holds the last change that was made with [Tx.CommitState].
	stateBatch journal.Batch
	// step rises with each commit and each abort. It starts at 1.
	step uint64
}

// New returns a DB on a store, which the caller closes once [DB.Flush] has returned.
func New(s store.Store) *DB {
	db := &DB{store: s, failed: make(chan error, 1), step: 1}
	db.journal = journal.New(s, cacheBytes, &db.mu)
	return db
}

// Run carries out an operation, and returns once all that it read and wrote is durable.
func (db *DB) Run(ctx context.Context, op func(*Tx) error) error { return db.RunPrepared(ctx, nil, op) }

// RunPrepared is Run with a function that is called before each attempt, without the lock.
// It may give the transaction to [Prefetch] and [Local.Of], and call its Defer.
func (db *DB) RunPrepared(ctx context.Context, prepare func(*Tx), op func(*Tx) error) error {
	batch, err := db.StartPrepared(ctx, prepare, op)
	if failure := db.Await(batch); failure != nil {
		return failure
	}
	return err
}

// Start carries out an operation, and returns the batch to await before anyone is told
// of its result, good or bad.
func (db *DB) Start(ctx context.Context, op func(*Tx) error) (journal.Batch, error) {
	return db.StartPrepared(ctx, nil, op)
}

// StartPrepared is to Start as RunPrepared is to Run.
func (db *DB) StartPrepared(ctx context.Context, prepare func(*Tx), op func(*Tx) error) (journal.Batch, error) {
	tx := newTx(db, rpc.User(ctx))
	for {
		if tx.prefetched = tx.prefetched[:0]; prepare != nil {
			prepare(tx)
		}
		again, err := db.attempt(tx, op)
		if again == nil {
			encode(tx.unencoded)
			return tx.needs, err
		}
		if err := again.wait(ctx, tx); err != nil {
			db.Locked(tx.end)
			return 0, err
		}
	}
}

// attempt is the serial part of an operation. It ends the operation, unless that must be retried.
func (db *DB) attempt(tx *Tx, op func(*Tx) error) (*retry, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	err := tx.try(op)
	if again, ok := errors.AsType[*retry](err); ok {
		return again, nil
	}
	tx.DependOn(db.stateBatch)
	tx.end()
	return nil, err
}

// TimeLocked returns how long the lock has been held in all.
func (db *DB) TimeLocked() (total time.Duration) {
	db.Locked(func() { total = db.mu.total })
	return total
}

// Locked lets look at the memory that the lock guards. What it sees may not be durable yet.
func (db *DB) Locked(look func()) {
	db.mu.Lock()
	defer db.mu.Unlock()
	look()
}

// Await returns when the batch is durable. Every reply follows a call of it, which also
// keeps a deposed server from answering out of its memory.
func (db *DB) Await(batch journal.Batch) error {
	if err := db.journal.Wait(batch); err != nil {
		return db.Fail(err)
	}
	if err := db.store.Held(); err != nil {
		return db.Fail(err)
	}
	return nil
}

// Newest returns the last batch that has writes.
func (db *DB) Newest() journal.Batch { return db.journal.Newest() }

// Flush returns when everything that has been committed is durable.
func (db *DB) Flush() error { return db.Await(db.Newest()) }

// Full reports whether the store should not grow.
func (db *DB) Full() bool { return db.store.Full() }

// Room returns how many bytes of disk are left until the store is full.
func (db *DB) Room() uint64 { return db.store.Room() }

// Fail reports that the server can't go on. It returns the error for a caller, who should
// wait for the next server.
func (db *DB) Fail(err error) error {
	err = fmt.Errorf("the metadata server failed: %w", err)
	select {
	case db.failed <- err:
	default:
	}
	return wire.Failf(wire.CodeUnavailable, "%v", err)
}

// Failed yields the first error that was given to Fail.
func (db *DB) Failed() <-chan error { return db.failed }
