// Package txn runs the metadata server's transactions, one at a time, over its store.
// It knows nothing of what the records mean.
//
// Each attempt at an operation runs under the one lock of the [DB], which also guards the
// memory of the packages above this one. An attempt never blocks. Where it would have to,
// it returns a retry (see [Retry]), and runs again from its start when the key has been
// loaded or the lease has been released.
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
	"sync"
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
	mu sync.Mutex
	// stateBatch holds the last change that was made with [Tx.CommitState].
	stateBatch journal.Batch
	// lockedAt is when mu was last taken, and locked is how long it has been held in all.
	lockedAt time.Time
	locked   time.Duration
}

// New returns a DB on a store, which the caller closes once [DB.Flush] has returned.
func New(s store.Store) *DB {
	return &DB{store: s, journal: journal.New(s, cacheBytes), failed: make(chan error, 1)}
}

// Run carries out an operation, and returns once all that it read and wrote is durable.
func (db *DB) Run(ctx context.Context, op func(*Tx) error) error {
	batch, err := db.Start(ctx, op)
	if failure := db.Await(batch); failure != nil {
		return failure
	}
	return err
}

// Start carries out an operation, and returns the batch to await before anyone is told
// of its result, good or bad.
func (db *DB) Start(ctx context.Context, op func(*Tx) error) (journal.Batch, error) {
	tx := &Tx{User: rpc.User(ctx), Began: time.Now(), db: db}
	db.lock()
	defer db.unlock()
	defer tx.end()
	for {
		err := tx.try(op)
		r, again := errors.AsType[*retry](err)
		if !again {
			return max(tx.needs, db.stateBatch), err
		}
		db.unlock()
		err = r.wait(ctx, tx)
		if db.lock(); err != nil {
			return 0, err
		}
	}
}

func (db *DB) lock() {
	db.mu.Lock()
	db.lockedAt = time.Now()
}

func (db *DB) unlock() {
	db.locked += time.Since(db.lockedAt)
	db.mu.Unlock()
}

// TimeLocked returns how long the lock has been held in all.
func (db *DB) TimeLocked() (total time.Duration) {
	db.Locked(func() { total = db.locked })
	return total
}

// Locked lets look at the memory that the lock guards. What it sees may not be durable yet.
func (db *DB) Locked(look func()) {
	db.lock()
	defer db.unlock()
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
