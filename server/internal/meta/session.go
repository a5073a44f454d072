package meta

import (
	"context"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/wire"
)

// A session is one client's stay in the cluster.
type session struct {
	id         uint64
	tag        string
	heardAt    time.Time
	reclaiming bool
	slots      map[uint32]*slot
	recalls    []*wire.Recall // not known to be received, by seq
	news       signal
	info       *wire.ClientInfo
	version    string
	sightings  *sightings
	tallies    tallies

	// For a session of a user key.
	uid    *uint32
	user   *auth.User        // of the last request
	rights map[uint64]uint32 // that it has opened the files that it holds with
	owes   map[uint64]owed   // by inode
	secret []byte            // signs its passes
	// reclaimBy is when it must have reclaimed, since all others wait for that.
	reclaimBy time.Time
}

// A signal wakes all who wait for it. It is used under Server.mu.
type signal struct{ c chan struct{} }

func (s *signal) wait() <-chan struct{} {
	if s.c == nil {
		s.c = make(chan struct{})
	}
	return s.c
}

func (s *signal) fire() {
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}

func (s *Server) addSession(id uint64, req *wire.OpenSessionRequest) *session {
	s.sessions[id] = &session{id: id, tag: req.Tag, info: req.Info, uid: req.Uid, secret: req.Secret, heardAt: time.Now(), slots: map[uint32]*slot{}}
	s.sessions[id].version, s.sessions[id].sightings = req.Version, sightingsFor(req)
	if req.Uid != nil {
		s.sessions[id].rights, s.sessions[id].owes = map[uint64]uint32{}, map[uint64]owed{}
	}
	return s.sessions[id]
}

func (s *Server) session(id uint64) (*session, error) {
	if found := s.sessions[id]; found != nil {
		return found, nil
	}
	return nil, wire.Failf(wire.CodeSessionLost, "session %d has ended", id)
}

func (s *session) slot(index uint32) (*slot, error) {
	if index >= wire.MaxSlots {
		return nil, wire.Errorf(syscall.EINVAL, "a session has at most %d changes in flight", wire.MaxSlots)
	}
	if s.slots[index] == nil {
		s.slots[index] = &slot{}
	}
	return s.slots[index], nil
}

// admit returns the calling session, once the grace period is over.
func (tx *txn) admit() (*session, error) {
	caller, err := tx.session(tx.request.Session)
	if err == nil {
		err = tx.awaitGrace()
	}
	return caller, err
}

// awaitGrace waits for the end of the grace period that follows a start: until the I/O
// servers have confirmed the namespace, and all stored sessions have reclaimed what they
// held or have expired.
func (tx *txn) awaitGrace() error {
	if err := tx.awaitConfirmed(); err != nil || tx.reclaiming == 0 {
		return err
	}
	tx.unlocked = func(ctx context.Context) error { return sleep(ctx, tx.reclaimed, time.Second) }
	return errAgain
}

func (s *Server) openSession(ctx context.Context, req *wire.OpenSessionRequest) (*wire.OpenSessionReply, error) {
	reply := &wire.OpenSessionReply{Timeout: int64(s.config.SessionTimeout)}
	return reply, s.run(ctx, 0, func(tx *txn) error {
		if err := tx.checkRestored(); err != nil {
			return err
		}
		if err := tx.awaitConfirmed(); err != nil {
			return err
		}
		if err := tx.claimSession(req); err != nil {
			return err
		}
		for _, old := range s.sessions {
			if req.Tag != "" && old.tag == req.Tag && old.of(req) {
				tx.endSession(old)
			}
		}
		reply.Session, reply.Cluster, reply.Seq = s.super.NextSession, s.super.Cluster, s.leases.Seq()
		reply.Restored = s.super.RestoredIno
		s.super.NextSession++
		s.addSession(reply.Session, req).user = tx.user
		tx.put(sessionTable.key(reply.Session), req)
		tx.appendState()
		return nil
	})
}

func (s *Server) closeSession(ctx context.Context, caller *wire.Caller) (*wire.Empty, error) {
	return &wire.Empty{}, s.run(ctx, caller.Session, func(tx *txn) error {
		if leaving := s.sessions[caller.Session]; leaving != nil {
			tx.endSession(leaving)
		}
		return nil
	})
}

func (tx *txn) expireSessions() {
	for _, silent := range tx.sessions {
		if tx.now.Sub(silent.heardAt) > tx.config.SessionTimeout {
			tx.evict(silent, "evicting a silent client")
		}
	}
}

// endSession frees all that a session held. Whoever gets it next also gets a
// new map version, which no I/O server serves before it has fenced the session.
func (tx *txn) endSession(ended *session) {
	delete(tx.sessions, ended.id)
	tx.delete(sessionTable.key(ended.id))
	for index, slot := range ended.slots {
		tx.delete(answerTable.key(ended.id, uint64(index)))
		if slot.waiting != nil {
			slot.waiting.Wake()
		}
	}
	tx.leases.DropSession(ended.id)
	for _, ino := range tx.locks.DropSession(ended.id) {
		tx.wakeLockWaits(ino)
	}
	tx.endReclaim(ended)
	ended.news.fire()
	tx.cluster.Fence()
	tx.saveCluster()
}

// liveSessions tells an I/O server whom not to fence.
func (s *Server) liveSessions() *wire.Sessions {
	return &wire.Sessions{Next: s.super.NextSession, Live: slices.Sorted(maps.Keys(s.sessions))}
}
