// Package sessions keeps the clients of one namespace: their sessions, the recalls that wait
// for them, their file locks, and the answers that their retries get. It also runs the
// grace period, in which clients reclaim what they held before the server restarted.
//
// Which lease may be granted or must be recalled is decided in package lease. Operations
// reach it through a [Call].
package sessions

import (
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/lease"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Cluster is what sessions need of the cluster. All its methods need the DB's lock.
type Cluster interface {
	Super() *records.Super
	// NewSession returns an unused id.
	NewSession(*txn.Tx) uint64
	// EndLoans gives up the inode numbers that a session has not used.
	EndLoans(tx *txn.Tx, session uint64)
	// Fence shuts the sessions that have ended out of the I/O servers, and commits.
	Fence(*txn.Tx)
	// Lasts reports whether a failure to reach an I/O server, reported at that time, is a partition.
	Lasts(u *wire.Unreachable, reported, now time.Time) bool
	// These fail while the metadata may not be served.
	CheckRestored() error
	CheckNotBehind() error
	AwaitConfirmed(*txn.Tx) error
}

// A Table has the sessions of one namespace, with their leases and locks. It is guarded by
// the DB's lock.
//
// Sessions and their last answers are stored. Leases and locks are not: after a restart the
// stored sessions reclaim them, and nothing is granted until all have done so or have expired.
// Opening and ending a session commit at once.
type Table struct {
	// LeaseBudget bounds the leases of all sessions together.
	LeaseBudget int
	// Recalls and Evictions count, and need no lock.
	Recalls, Evictions atomic.Uint64
	UnreportedReads    *UnreportedReads

	db      txn.Keyspace
	cluster Cluster
	timeout time.Duration
	log     *zap.Logger
	calls   txn.Local[Call]

	sessions   map[uint64]*session
	reclaiming int           // stored sessions that have neither reclaimed nor expired
	reclaimed  chan struct{} // is closed when there are none
	leases     *lease.Table
	leaseShare int // of each session, or 0 while all fit in the budget
	locks      lockTable
	logging    map[uint64]time.Time // when the sessions that may have intents last got or used a delegation
}

// Load reads the stored sessions, and begins the grace period. A silent session lives for timeout.
func Load(db txn.Keyspace, cluster Cluster, timeout time.Duration, log *zap.Logger) (*Table, error) {
	t := &Table{
		LeaseBudget: DefaultLeaseBudget, db: db, cluster: cluster, timeout: timeout, log: log,
		sessions: map[uint64]*session{}, reclaimed: make(chan struct{}), logging: map[uint64]time.Time{},
	}
	t.leases = lease.New(t.firstSeq(), t.sendRecall)
	t.locks.init()
	t.locks.queue.SkipTo(t.firstSeq())
	var err error
	if t.UnreportedReads, err = loadUnreportedReads(db, cluster); err != nil {
		return nil, err
	}
	err = txn.Scan(db, tables.Sessions.Key(), "", func(key string, record *wire.OpenSessionRequest) bool {
		t.add(tables.Number(key, 0), record).reclaiming = true
		return true
	})
	if t.reclaiming = len(t.sessions); t.reclaiming == 0 {
		close(t.reclaimed)
	}
	return t, errors.Join(err, txn.Scan(db, tables.Answers.Key(), "", func(key string, answer *records.Answer) bool {
		if owner := t.sessions[tables.Number(key, 0)]; owner != nil {
			owner.slots[uint32(tables.Number(key, 1))] = &slot{number: answer.Number, reply: answer.Reply}
		}
		return true
	}))
}

// Route serves the requests that concern a session and no inode.
func (t *Table) Route(s *rpc.Server) {
	rpc.Handle(s, wire.OpenSession, t.Open)
	rpc.Handle(s, wire.CloseSession, t.Close)
	rpc.Handle(s, wire.Poll, t.Poll)
	rpc.Handle(s, wire.Reclaim, t.Reclaim)
	rpc.Handle(s, wire.Interrupt, t.Interrupt)
}

// firstSeq is above every lease seq of earlier epochs.
func (t *Table) firstSeq() uint64 { return t.cluster.Super().Epoch << 40 }

// BeginEpoch must follow each rise of the cluster's epoch, before any lease is granted.
func (t *Table) BeginEpoch() {
	t.leases.SkipTo(t.firstSeq())
	t.locks.queue.SkipTo(t.firstSeq())
}

// IDs returns the ids of all sessions, in order.
func (t *Table) IDs() []uint64 { return slices.Sorted(maps.Keys(t.sessions)) }

// Count returns the number of sessions.
func (t *Table) Count() int { return len(t.sessions) }

// Leases returns how many leases the sessions hold together.
func (t *Table) Leases() (total int) {
	for id := range t.sessions {
		total += t.leases.Count(id)
	}
	return total
}

// Held reports whether any session holds the inode.
func (t *Table) Held(ino uint64) bool { return t.leases.Holders(ino).Held() }

// Written reports whether any session may be writing the file.
func (t *Table) Written(ino uint64) bool { return t.leases.Holders(ino).Written() }

// Writers returns the write leases of all sessions.
func (t *Table) Writers() lease.Writers { return t.leases.Writers() }

// WatchLeases has watch called, under the DB's lock, for each inode on which a lease may have changed.
func (t *Table) WatchLeases(watch func(ino uint64)) { t.leases.Watch = watch }

// find returns the caller's session. A user key may use only its own user's.
func (t *Table) find(tx *txn.Tx, id uint64) (*session, error) {
	s := t.sessions[id]
	switch {
	case s == nil:
		return nil, wire.Failf(wire.CodeSessionLost, "session %d has ended", id)
	case tx.User == nil:
	case s.uid == nil || *s.uid != tx.User.UID:
		return nil, wire.Errorf(syscall.EACCES, "session %d is not this user's", id)
	default:
		s.user = tx.User
	}
	return s, nil
}
