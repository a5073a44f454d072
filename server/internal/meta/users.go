package meta

import (
	"context"
	"crypto/rand"
	"fmt"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/wire"
)

// How many session timeouts a user's session may take over a recall, and over its
// reclaim after a restart. A user must not be able to hold up others for good.
const (
	recallPatience  = 12
	reclaimPatience = 2
)

// revocations has the user keys that no longer count.
type revocations struct {
	keys  map[string]bool
	users map[uint32]int64 // their keys that were issued before then
}

func (r *revocations) add(v *wire.Revocation) {
	if r.keys == nil {
		r.keys, r.users = map[string]bool{}, map[uint32]int64{}
	}
	if v.KeyId != "" {
		r.keys[v.KeyId] = true
	} else {
		r.users[v.Uid] = max(r.users[v.Uid], v.IssuedBefore)
	}
}

func (r *revocations) covers(u *auth.User) bool {
	before, ok := r.users[u.UID]
	return r.keys[u.KeyID] || ok && u.Issued.UnixNano() < before
}

func (s *Server) recoverRevocations() error {
	return scan(s, revokedTable.key(), "", func(_ string, v *wire.Revocation) bool {
		s.revoked.add(v)
		return true
	})
}

// revoke also ends the sessions of the keys, which fences them at the I/O servers.
func (s *Server) revoke(ctx context.Context, v *wire.Revocation) (*wire.Empty, error) {
	return &wire.Empty{}, s.run(ctx, 0, func(tx *txn) error {
		key := revokedTable.key() + "key " + v.KeyId
		if v.KeyId == "" {
			v.IssuedBefore = max(v.IssuedBefore, s.revoked.users[v.Uid])
			key = revokedTable.key() + fmt.Sprint("user ", v.Uid)
		}
		tx.put(key, v)
		s.revoked.add(v)
		tx.appendState()
		for _, session := range s.sessions {
			if session.user != nil && s.revoked.covers(session.user) {
				tx.endSession(session)
			}
		}
		return nil
	})
}

// checkUser refuses a revoked key, and a user in another's session.
func (tx *txn) checkUser() error {
	if tx.user == nil {
		return nil
	}
	if tx.revoked.covers(tx.user) {
		return refuse("the user key has been revoked: ask an admin for a new one")
	}
	if own := tx.sessions[tx.request.Session]; own != nil {
		if own.uid == nil || *own.uid != tx.user.UID {
			return wire.Errorf(syscall.EACCES, "session %d is not this user's", own.id)
		}
		own.user = tx.user
	}
	return nil
}

// claimSession marks a request for a session as the caller's own, so that its
// tag can end no one else's.
func (tx *txn) claimSession(req *wire.OpenSessionRequest) error {
	const maxTag = 256
	if len(req.Tag) > maxTag || len(req.Version) > maxInfo {
		return syscall.ENAMETOOLONG
	}
	req.Info = bounded(req.Info)
	if req.Uid, req.Secret = nil, nil; tx.user == nil {
		return nil
	}
	req.Uid, req.Secret = &tx.user.UID, []byte(rand.Text())
	count := 0
	for _, other := range tx.sessions {
		if other.of(req) {
			count++
		}
	}
	if count >= wire.MaxUserSessions {
		return wire.Errorf(syscall.EUSERS, "a user may have %d sessions", wire.MaxUserSessions)
	}
	return nil
}

// of reports whether the session has the owner that the request names.
func (s *session) of(req *wire.OpenSessionRequest) bool {
	return (s.uid == nil) == (req.Uid == nil) && (s.uid == nil || *s.uid == *req.Uid)
}

// owed is a recall that a user's session has not obeyed.
type owed struct {
	*wire.Recall
	since time.Time
}

// released keeps account of a user's session after it has given up a lease.
func (tx *txn) released(kept *wire.Held) {
	own := tx.sessions[tx.request.Session]
	if own == nil || own.uid == nil {
		return
	}
	left, recall := tx.leases.Of(kept.Ino, own.id), own.owes[kept.Ino]
	gone := left == wire.Lease_LEASE_NONE
	if gone {
		delete(own.rights, kept.Ino)
	}
	if gone || kept.Seq >= recall.GetSeq() && left.Within(recall.GetKeep()) == left {
		delete(own.owes, kept.Ino)
	}
}

// evictStubborn ends the sessions of users that don't obey recalls, or don't finish reclaiming.
func (tx *txn) evictStubborn() {
	for _, s := range tx.sessions {
		switch {
		case !s.reclaiming || s.uid == nil:
		case s.reclaimBy.IsZero():
			s.reclaimBy = tx.now.Add(reclaimPatience * tx.config.SessionTimeout)
		case tx.now.After(s.reclaimBy):
			tx.evict(s, "evicting a user's client that does not reclaim", zap.Uint32("uid", *s.uid))
		}
		for ino, recall := range s.owes {
			if tx.now.Sub(recall.since) > recallPatience*tx.config.SessionTimeout {
				tx.evict(s, "evicting a user's client that keeps a lease", zap.Uint32("uid", *s.uid), zap.Uint64("inode", ino))
				break
			}
		}
	}
}
