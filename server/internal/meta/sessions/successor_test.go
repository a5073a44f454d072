package sessions

import (
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

func (f *fixture) succeed(first uint64, generation uint32) (*wire.OpenSessionReply, error) {
	return f.Open(f.Context(), &wire.OpenSessionRequest{Tag: "mount", Succeeds: first, Generation: generation})
}

func (f *fixture) inherit(session uint64, leases []*wire.Held, locks ...*wire.Lock) (unlocked []uint64) {
	expect.NoError(f.T, f.try(session, func(c *Call) error {
		successor, err := c.Successor()
		if err != nil {
			return err
		}
		for _, claim := range leases {
			successor.KeepLease(claim)
		}
		err = successor.KeepLocks(locks)
		unlocked = successor.Finish()
		return err
	}))
	return unlocked
}

func (f *fixture) lock(session uint64, l *wire.Lock) error {
	return f.try(session, func(c *Call) error {
		_, err := c.Lock(&wire.LockRequest{Lock: l})
		return err
	})
}

func lockOn(ino uint64, kind wire.LockType) *wire.Lock {
	return &wire.Lock{Ino: ino, Type: kind, End: 9}
}

func TestASuccessorKeepsWhatItClaimsAndNoMore(t *testing.T) {
	const exclusive, read, write = wire.Lease_LEASE_EXCLUSIVE, wire.Lease_LEASE_READ, wire.LockType_LOCK_TYPE_WRITE
	f := newFixture(t)
	first, err := f.succeed(0, 0)
	expect.NoError(t, err)
	other := f.open()
	for ino, lease := range map[uint64]wire.Lease{1: exclusive, 2: exclusive, 3: exclusive, 4: read} {
		f.leases.Grant(ino, first.Session, lease, false)
		f.leases.SetClean(ino, true)
		expect.NoError(t, f.lock(first.Session, lockOn(ino, write)))
	}
	expect.NoError(t, f.lock(first.Session, lockOn(2, wire.LockType_LOCK_TYPE_UNLOCK)))
	expect.NoError(t, f.lock(other, lockOn(2, wire.LockType_LOCK_TYPE_READ)))

	fences := f.cluster.fences
	next, err := f.succeed(first.Session, 1)
	expect.NoError(t, err)
	expect.Equal(t, "it succeeds, and the old one is fenced", next.Succeeded && f.cluster.fences > fences, true)
	expect.Error(t, "another's lock before the claims", f.lock(other, lockOn(3, write)), syscall.EAGAIN)

	claims := []*wire.Held{{Ino: 1, Lease: exclusive}, {Ino: 2, Lease: exclusive, Abandoned: true}, {Ino: 4, Lease: exclusive}, {Ino: 5, Lease: read}}
	unlocked := f.inherit(next.Session, claims, lockOn(1, write), lockOn(2, write))
	if len(unlocked) != 1 || unlocked[0] != 2 {
		t.Errorf("locks were lost on %v, want only on 2", unlocked)
	}
	for ino, want := range map[uint64]wire.Lease{1: exclusive, 2: exclusive, 3: wire.Lease_LEASE_NONE, 4: wire.Lease_LEASE_HOLD, 5: wire.Lease_LEASE_NONE} {
		expect.Equal(t, "a lease", f.leases.Holders(ino).Of(next.Session), want)
	}
	expect.Equal(t, "only the file with nothing lost is clean", f.leases.Clean(1) && !f.leases.Clean(2), true)
	expect.Error(t, "another's lock on what was claimed", f.lock(other, lockOn(1, write)), syscall.EAGAIN)
	expect.NoError(t, f.lock(other, lockOn(3, write)))
}

func TestASuccessorKeepsALockThatWasBeingWeakened(t *testing.T) {
	const read, write = wire.LockType_LOCK_TYPE_READ, wire.LockType_LOCK_TYPE_WRITE
	part := func(kind wire.LockType, start, end uint64) *wire.Lock {
		return &wire.Lock{Ino: 1, Type: kind, Start: start, End: end}
	}
	f := newFixture(t)
	first, err := f.succeed(0, 0)
	expect.NoError(t, err)
	other := f.open()
	expect.NoError(t, f.lock(first.Session, part(write, 0, 9)))
	// The daemon stops before it has recorded this.
	expect.NoError(t, f.lock(first.Session, part(read, 3, 5)))
	expect.NoError(t, f.lock(other, part(read, 3, 5)))

	next, err := f.succeed(first.Session, 1)
	expect.NoError(t, err)
	expect.Equal(t, "inodes that have lost a lock", len(f.inherit(next.Session, nil, part(write, 0, 9))), 0)
	for _, refused := range []*wire.Lock{part(read, 2, 2), part(write, 3, 5), part(read, 6, 6), part(read, 9, 9)} {
		expect.Error(t, refused.String(), f.lock(other, refused), syscall.EAGAIN)
	}
	expect.NoError(t, f.lock(other, part(write, 10, 10)))
}

func TestOnlyAnUnbrokenLineSucceeds(t *testing.T) {
	f := newFixture(t)
	first, err := f.succeed(0, 0)
	expect.NoError(t, err)
	succeeds := func(generation uint32) bool {
		reply, err := f.succeed(first.Session, generation)
		expect.NoError(t, err)
		return reply.Succeeded
	}
	expect.Equal(t, "the first successor", succeeds(2), true)
	expect.Equal(t, "its repeat", succeeds(2), true)
	f.restart()
	_, err = f.succeed(first.Session, 1)
	expect.Error(t, "an earlier generation", err, syscall.EBUSY)

	reply, err := f.succeed(first.Session, 3)
	expect.NoError(t, err)
	expect.Equal(t, "the grace period waits for the successor", reply.Reclaiming && f.InGrace(), true)
	f.inherit(reply.Session, []*wire.Held{{Ino: 1, Lease: wire.Lease_LEASE_READ}})
	expect.Equal(t, "its claims stand for a reclaim", !f.InGrace() && f.Held(1), true)

	_, err = f.Close(f.Context(), &wire.Caller{Session: reply.Session})
	expect.NoError(t, err)
	expect.Equal(t, "a successor of a session that has ended", succeeds(4), false)
	// This one finds the session that the first has opened, which never had what the line had.
	expect.Equal(t, "its repeat", succeeds(4), false)
}
