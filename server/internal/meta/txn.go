package meta

import (
	"context"
	"errors"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/lease"
	"github.com/pfs/pfs/server/internal/meta/store"
)

// maxWait is how long one call may wait for recalls. A server can't tell when a
// caller has gone, so it gives up, and a caller that still cares asks again.
const maxWait = 15 * time.Second

// A txn is one operation on the namespace. Each attempt runs under Server.mu,
// and so never blocks: where it would, it returns errAgain and is run anew once
// the key is loaded or the lease is released. So an operation first reads and
// checks, then recalls, and only then changes anything outside the txn.
type txn struct {
	*Server
	request lease.Request
	user    *auth.User // nil for the cluster key
	probe   *probe     // outlives attempts
	began   time.Time
	// refuseAt is until when a quota waits for removed files to make room.
	refuseAt time.Time

	attempt
}

type attempt struct {
	now    time.Time
	inodes []openInode
	writes []store.Write
	needs  journal.Batch // the newest batch that the result depends on

	// Why the attempt returned errAgain: work to do without the lock, or else a
	// wait to be woken, until wakeAt at the latest.
	unlocked func(context.Context) error
	wakeAt   time.Time
}

type openInode struct {
	*wire.Inode
	changed bool
	tagged  bool   // its tree has changed
	charged charge // as the ledger has it
}

var errAgain = errors.New("the operation must be tried again")

// run carries out an operation, and returns once all that it read and wrote is durable.
func (s *Server) run(ctx context.Context, session uint64, op func(*txn) error) error {
	batch, err := s.start(ctx, session, op)
	if failure := s.await(batch); failure != nil {
		return failure
	}
	return err
}

// await returns when the batch is durable. Every reply follows an await, which
// also keeps a deposed server from answering out of its memory.
func (s *Server) await(batch journal.Batch) error {
	if err := s.journal.Wait(batch); err != nil {
		return s.fail(err)
	}
	if err := s.store.Held(); err != nil {
		return s.fail(err)
	}
	return nil
}

// start carries out an operation, and returns the batch to await before anyone
// is told of its result, good or bad.
func (s *Server) start(ctx context.Context, session uint64, op func(*txn) error) (journal.Batch, error) {
	tx := &txn{Server: s, request: lease.Request{Session: session}, user: rpc.User(ctx), began: time.Now()}
	giveUp := tx.began.Add(maxWait)
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.leases.Done(&tx.request)
	for {
		tx.attempt = attempt{now: time.Now()}
		s.excuseStall(tx.now)
		err := tx.checkUser()
		if err == nil {
			err = op(tx)
		}
		if err == nil {
			tx.append()
		}
		if !errors.Is(err, errAgain) {
			return max(tx.needs, s.stateBatch), err
		}
		if err := tx.pause(ctx, giveUp); err != nil {
			return 0, err
		}
	}
}

// pause lets go of the lock until the next attempt may get further.
func (tx *txn) pause(ctx context.Context, giveUp time.Time) error {
	if tx.unlocked != nil {
		tx.mu.Unlock()
		defer tx.mu.Lock()
		return tx.unlocked(ctx)
	}
	if !tx.now.Before(giveUp) {
		return wire.Failf(wire.CodeUnavailable, "another client is slow to give up its lease")
	}
	if tx.wakeAt.IsZero() {
		tx.wakeAt = giveUp
	}
	woken := tx.request.Woken()
	tx.mu.Unlock()
	defer tx.mu.Lock()
	return sleep(ctx, woken, time.Until(tx.wakeAt))
}

// sleep waits until woken, or for d.
func sleep(ctx context.Context, woken <-chan struct{}, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-woken:
	case <-timer.C:
	case <-ctx.Done():
		return errStopping
	}
	return nil
}

var errStopping = wire.Failf(wire.CodeUnavailable, "the metadata server is stopping")

// dirty reports whether the attempt has changes for the store.
func (tx *txn) dirty() bool {
	for _, n := range tx.inodes {
		if n.changed {
			return true
		}
	}
	return len(tx.writes) > 0
}

// append hands the attempt's changes to the journal.
func (tx *txn) append() {
	for i, n := range tx.inodes {
		if n.changed || n.tagged {
			tx.put(inodeTable.key(n.Ino), n.Inode)
			tx.owners.changed(n.Inode)
			tx.damage.records.Changed(n.Inode, tx.saveDamage)
			tx.inodes[i] = openInode{Inode: n.Inode, charged: chargeOf(n.Inode)}
			tx.recharge(n.Ino, n.charged, tx.inodes[i].charged)
		}
	}
	for _, w := range tx.writes {
		tx.newNames.add(w.Key, tx.super.NextIno)
	}
	if len(tx.writes) > 0 {
		tx.needs = tx.journal.Append(tx.writes)
		tx.writes = nil
	}
}

// appendState is append for changes that are also kept in the Server's memory.
// Any operation may have seen those, so all replies wait for them.
func (tx *txn) appendState() {
	tx.put(superTable.key(), tx.super)
	tx.append()
	tx.stateBatch = tx.needs
}
