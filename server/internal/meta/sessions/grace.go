package sessions

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// AwaitGrace waits for the end of the grace period that follows a start. It lasts until the
// I/O servers have confirmed the metadata, and each stored session has reclaimed what it held
// or has expired.
func (t *Table) AwaitGrace(tx *txn.Tx) error {
	if err := t.cluster.AwaitConfirmed(tx); err != nil || !t.InGrace() {
		return err
	}
	return txn.RetryAfter(t.reclaimed, time.Second)
}

// InGrace reports whether some session may still reclaim leases that the table does not know.
func (t *Table) InGrace() bool { return t.reclaiming > 0 }

// Reclaim takes a session's word for what it held before a restart.
func (t *Table) Reclaim(ctx context.Context, req *wire.ReclaimRequest) (*wire.Empty, error) {
	return &wire.Empty{}, t.db.Run(ctx, func(tx *txn.Tx) error {
		s, err := t.find(tx, req.Session)
		if err != nil || !s.reclaiming || req.Reclaim != t.firstSeq() {
			return err
		}
		s.heardAt = tx.Now
		if tx.User != nil && (!s.reclaimRights(req) || t.locks.held.Count(s.id)+len(req.Locks) > 2*wire.MaxLocks) {
			t.end(tx, s)
			return wire.Failf(wire.CodeSessionLost, "session %d reclaims what it never had", s.id)
		}
		for _, held := range req.Leases {
			if held.Delegated = held.Delegated && s.uid == nil; held.Delegated {
				t.logging[s.id] = tx.Now
			}
			t.leases.Reclaim(s.id, held)
		}
		t.locks.reclaim(s.id, req)
		if req.Last {
			t.endReclaim(s)
		}
		return nil
	})
}

func (t *Table) endReclaim(s *session) {
	if !s.reclaiming {
		return
	}
	s.reclaiming = false
	if t.reclaiming--; t.reclaiming == 0 {
		close(t.reclaimed)
	}
}

// sign returns the signature of a pass, by which a user's session can later prove that it
// held an inode with those rights.
func (s *session) sign(ino uint64, rights uint32) []byte {
	if s.mac == nil {
		s.mac = hmac.New(sha256.New, s.secret)
	}
	mac := s.mac
	mac.Reset()
	mac.Write(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, ino), rights))
	return mac.Sum(nil)
}

// reclaimRights gives a user's session its rights back, and reports whether its passes show
// all that it claims.
func (s *session) reclaimRights(req *wire.ReclaimRequest) bool {
	for _, held := range req.Leases {
		rights := held.Pass.GetRights()
		if !hmac.Equal(held.Pass.GetSignature(), s.sign(held.Ino, rights)) || held.Lease.Writes() && rights&wire.RightWrite == 0 {
			return false
		}
		if rights != 0 {
			s.rights[held.Ino] |= rights
		}
	}
	for _, l := range req.Locks {
		if !s.mayLock(l) {
			return false
		}
	}
	// A wait holds nothing, so one that lacks its proof only loses its place.
	req.Waits = slices.DeleteFunc(req.Waits, func(wait *wire.LockWait) bool { return !s.mayLock(wait.Lock) })
	return true
}

func (s *session) mayLock(l *wire.Lock) bool {
	rights := s.rights[l.GetIno()]
	return validLock(l) && rights != 0 && (!NeedsWriter(l) || rights&wire.RightWrite != 0)
}
