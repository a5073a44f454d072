package sessions

import (
	"syscall"

	"github.com/pfs/pfs/internal/namespace/locks"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// When a mount's daemon changes, the new one opens a session that succeeds the old one's. It gets a
// new id, so that whatever the old daemon still has on its way is fenced. It has all of the old
// one's leases and locks from that moment, and then says which of them it keeps.

// An inheritance is what a successor has claimed so far.
type inheritance struct {
	leases map[uint64]bool
	locks  []*wire.Lock
}

// checkSuccession reports whether a new session succeeds old, which may be nil. It completes the new one's record.
func checkSuccession(old *session, req *wire.OpenSessionRequest) (succeeds bool, _ error) {
	switch {
	case req.Succeeds == 0 || old == nil:
	case old.generation > req.Generation:
		return false, wire.Errorf(syscall.EBUSY, "another daemon has taken over the mount")
	case req.Succeeds == old.id || req.Succeeds == old.succeeds:
		req.Secret = old.secret // which has signed its passes
		return true, nil
	}
	req.Succeeds = 0
	return false, nil
}

// bequeath ends a session in favour of its successor. It commits.
func (t *Table) bequeath(tx *txn.Tx, old, successor *session) {
	successor.inheritance = &inheritance{leases: map[uint64]bool{}}
	if successor.reclaiming = old.reclaiming; old.reclaiming {
		// A user must not be able to hold up the grace period for good.
		successor.reclaimBy = old.reclaimBy
		t.reclaiming++
	}
	if old.uid != nil {
		successor.rights = old.rights
	}
	t.leases.Bequeath(old.id, successor.id)
	t.locks.queue.Bequeath(old.id, successor.id, tx.Now)
	t.end(tx, old)
}

// A Successor is a [Call] of a session that is saying what it keeps. It does not wait for the
// grace period, in which it may stand for a reclaim.
type Successor Call

// Successor returns that side of the call.
func (c *Call) Successor() (*Successor, error) {
	s, err := c.table.find(c.tx, c.request.Session)
	if err != nil {
		return nil, err
	}
	if s.inheritance == nil {
		return nil, wire.Failf(wire.CodeSessionLost, "session %d has nothing to inherit, as after a restart", s.id)
	}
	s.heardAt = c.tx.Now
	c.Delegations().Ignore()
	return (*Successor)(c), nil
}

// KeepLease returns the lease that the session has of a claim, which the caller must grant anew.
// The claim stands even if the attempt fails.
func (c *Successor) KeepLease(claim *wire.Held) wire.Lease {
	t, s := c.table, (*Call)(c).session()
	if claim.Lease == wire.Lease_LEASE_NONE {
		return claim.Lease
	}
	if s.reclaiming && (s.uid == nil || s.reclaimRights(&wire.ReclaimRequest{Leases: []*wire.Held{claim}})) {
		t.leases.Reclaim(s.id, &wire.Held{Ino: claim.Ino, Lease: claim.Lease})
	}
	kept := t.leases.Inherit(s.id, claim)
	if kept != wire.Lease_LEASE_NONE {
		s.inheritance.leases[claim.Ino] = true
		delete(s.owes, claim.Ino)
	}
	return kept
}

// KeepLocks notes locks for Finish.
func (c *Successor) KeepLocks(claims []*wire.Lock) error {
	kept := (*Call)(c).session().inheritance
	if len(kept.locks)+len(claims) > 2*wire.MaxLocks {
		return wire.Errorf(syscall.ENOLCK, "a client may hold %d locks", wire.MaxLocks)
	}
	kept.locks = append(kept.locks, claims...)
	return nil
}

// claimedLocks weakens the write locks that the session has made read locks. The old daemon had yet
// to hear of that, and others may share them by now.
func (c *Successor) claimedLocks() (claims []*wire.Lock) {
	s := (*Call)(c).session()
	for _, claim := range s.inheritance.locks {
		var held []locks.Lock
		if validLock(claim) && claim.Type == wire.LockType_LOCK_TYPE_WRITE {
			held = c.table.locks.held.Cover(claim.Ino, locks.FromWire(s.id, claim))
		}
		for _, piece := range held {
			claims = append(claims, piece.Wire(claim.Ino))
		}
		if held == nil {
			claims = append(claims, claim)
		}
	}
	return claims
}

// Finish drops what was not claimed. It returns the inodes with a lock that was claimed in vain.
func (c *Successor) Finish() (unlocked []uint64) {
	t, s := c.table, (*Call)(c).session()
	t.leases.DropUnclaimed(s.id, s.inheritance.leases)
	for ino := range s.rights {
		if !s.inheritance.leases[ino] {
			delete(s.rights, ino)
		}
	}
	for ino := range s.owes {
		if !s.inheritance.leases[ino] {
			delete(s.owes, ino)
		}
	}
	claims := c.claimedLocks()
	changed := t.locks.held.DropSession(s.id)
	for _, claim := range claims {
		l := locks.FromWire(s.id, claim)
		if _, conflicts := t.locks.held.Conflict(claim.GetIno(), l); conflicts || !validLock(claim) || s.uid != nil && !s.mayLock(claim) {
			unlocked = append(unlocked, claim.GetIno())
		} else {
			t.locks.held.Set(claim.Ino, l)
		}
	}
	for _, ino := range changed {
		t.locks.queue.Wake(ino)
	}
	s.inheritance = nil
	t.endReclaim(s)
	return unlocked
}
