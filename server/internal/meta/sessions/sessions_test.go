package sessions

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
	"github.com/pfs/pfs/server/internal/meta/txn/txntest"
)

const timeout = 10 * time.Second

// An openCluster is always ready to serve.
type openCluster struct {
	super  records.Super
	fences int
}

func (c *openCluster) Super() *records.Super { return &c.super }
func (c *openCluster) NewSession(*txn.Tx) uint64 {
	c.super.NextSession++
	return c.super.NextSession
}
func (*openCluster) EndLoans(*txn.Tx, uint64)     {}
func (c *openCluster) Fence(tx *txn.Tx)           { c.fences++; tx.CommitState() }
func (*openCluster) CheckRestored() error         { return nil }
func (*openCluster) CheckNotBehind() error        { return nil }
func (*openCluster) AwaitConfirmed(*txn.Tx) error { return nil }

func (*openCluster) Lasts(*wire.Unreachable, time.Time, time.Time) bool { return false }

type fixture struct {
	*testing.T
	*Table
	cluster *openCluster
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, Table: &Table{db: txntest.New(t)}, cluster: new(openCluster)}
	f.restart()
	return f
}

func (f *fixture) restart() {
	f.cluster.super.Epoch++
	table, err := Load(f.db, f.cluster, timeout, zap.NewNop())
	expect.NoError(f.T, err)
	f.Table = table
}

func (f *fixture) open() uint64 {
	reply, err := f.Open(f.Context(), &wire.OpenSessionRequest{})
	expect.NoError(f.T, err)
	return reply.Session
}

// try makes one attempt, and returns its error even if that is a retry.
func (f *fixture) try(session uint64, op func(*Call) error) (result error) {
	_ = f.db.Run(f.Context(), func(tx *txn.Tx) error {
		if result = op(f.Call(tx, session)); result != nil {
			return errors.New("aborted")
		}
		return nil
	})
	return result
}

func write(ino uint64) func(*Call) error {
	return func(c *Call) error {
		granted, err := c.Acquire(ino, wire.Want_WANT_EXCLUSIVE, false)
		if err == nil {
			c.Grant(ino, granted, false)
		}
		return err
	}
}

func TestARecallReachesItsHolderAndAnAbortedReleaseCountsForNothing(t *testing.T) {
	f := newFixture(t)
	holder, other := f.open(), f.open()
	expect.NoError(t, f.try(holder, write(5)))
	expect.Equal(t, "the other session has to wait", txn.IsRetry(f.try(other, write(5))), true)
	polled, err := f.Poll(t.Context(), &wire.PollRequest{Session: holder})
	if expect.NoError(t, err); len(polled.Recalls) != 1 || polled.Recalls[0].Ino != 5 {
		t.Fatalf("the holder's poll gave %v", polled)
	}
	release := func(c *Call) { c.Release(&wire.Held{Ino: 5, Seq: polled.Recalls[0].Seq}) }
	_ = f.try(holder, func(c *Call) error {
		release(c)
		return errors.Join(write(6)(c), syscall.EIO)
	})
	if !f.Written(5) || f.Held(6) || !txn.IsRetry(f.try(other, write(5))) || f.Recalls.Load() != 1 {
		t.Errorf("an aborted release or grant has taken effect, or there were %d recalls", f.Recalls.Load())
	}
	expect.NoError(t, f.try(holder, func(c *Call) error { release(c); return nil }))
	expect.NoError(t, f.try(other, write(5)))
}

func TestAChangeIsMadeOnceAcrossARestart(t *testing.T) {
	f := newFixture(t)
	id, made := f.open(), uint64(0)
	change := func(number uint64) (reply *wire.ChangeReply, err error) {
		req := &wire.RemoveRequest{Caller: &wire.Caller{Session: id, Slot: 3, Number: number}}
		err = f.try(id, func(c *Call) (err error) {
			reply, err = Once(c, req, func() (*wire.ChangeReply, error) {
				made++
				f.db.PutRaw(c.tx, "key", []byte("value"))
				return &wire.ChangeReply{Subject: &wire.View{Seq: made}}, nil
			})
			return err
		})
		return reply, err
	}
	_, err := change(1)
	expect.NoError(t, err)
	f.restart()
	if _, err := change(1); !txn.IsRetry(err) || !f.InGrace() {
		t.Fatalf("before the reclaim, a change gave %v", err)
	}
	_, err = f.Reclaim(t.Context(), &wire.ReclaimRequest{Session: id, Reclaim: f.firstSeq(), Last: true})
	expect.NoError(t, err)
	for _, number := range []uint64{1, 2, 2} {
		if reply, err := change(number); err != nil || reply.Subject.Seq != number || made != number {
			t.Errorf("request %d gave %v, %v after %d changes", number, reply, err, made)
		}
	}
}

func TestASilentSessionLosesAllThatItHeld(t *testing.T) {
	f := newFixture(t)
	silent, other := f.open(), f.open()
	lock := func(c *Call) error {
		_, err := c.Lock(&wire.LockRequest{Lock: &wire.Lock{Ino: 5, Type: wire.LockType_LOCK_TYPE_WRITE}})
		return err
	}
	expect.NoError(t, errors.Join(f.try(silent, write(5)), f.try(silent, lock)))
	expect.Equal[error](t, "another's lock", f.try(other, lock), syscall.EAGAIN)
	f.sessions[silent].heardAt = time.Now().Add(-2 * timeout)
	txntest.Do(t, f.db, func(tx *txn.Tx) error { f.Supervise(tx); return nil })
	expect.NoError(t, errors.Join(f.try(other, write(5)), f.try(other, lock)))
	f.restart()
	expect.Equal(t, "the sessions and fences", fmt.Sprint(f.IDs(), f.cluster.fences), fmt.Sprint([]uint64{other}, 1))
}

func TestAStallOfTheServerUsesUpNoDeadline(t *testing.T) {
	f := newFixture(t)
	s, before := f.sessions[f.open()], time.Now().Add(-time.Hour)
	s.uid, s.reclaiming, f.reclaiming = new(uint32(7)), true, 1
	s.heardAt, s.reclaimBy, s.owes = before, before.Add(time.Minute), map[uint64]pendingRecall{1: {since: before}}
	f.Excuse(time.Hour, func(since time.Time) time.Time { return since.Add(time.Hour) })
	txntest.Do(t, f.db, func(tx *txn.Tx) error { f.Supervise(tx); return nil })
	expect.Equal(t, "the evictions", f.Evictions.Load(), 0)
}
