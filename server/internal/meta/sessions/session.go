package sessions

import (
	"cmp"
	"context"
	"crypto/rand"
	"hash"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/telemetry/load"
	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const (
	maxTag = 256
	// maxInfo bounds each text that a client gives of itself.
	maxInfo = 255
)

// A session is one client's time in the cluster.
type session struct {
	id          uint64
	tag         string
	info        *wire.ClientInfo
	version     string
	heardAt     time.Time
	reclaiming  bool
	logsIntents bool
	slots       map[uint32]*slot
	recalls     []*wire.Recall // that are not known to have been received, by seq
	news        txn.Signal     // ends the wait of its poll
	atimes      atimeNews
	minCopies   *MinCopiesHints
	pools       *PoolHints
	activity    meter.Samples
	load        load.Latest
	reach       reachReport

	// succeeds and generation are as in its record, and inheritance is set until its last Inherit.
	succeeds    uint64
	generation  uint32
	inheritance *inheritance

	// The rest is for a session of a user key.
	uid    *uint32
	user   *auth.User               // of the last request
	rights map[uint64]uint32        // that it has opened the files that it holds with
	owes   map[uint64]pendingRecall // by inode
	secret []byte                   // signs its passes
	mac    hash.Hash                // has that secret as its key
	// reclaimBy is when it must have reclaimed, since all others wait for that.
	reclaimBy time.Time
}

func (t *Table) add(id uint64, req *wire.OpenSessionRequest) *session {
	s := &session{
		id: id, tag: req.Tag, info: req.Info, version: req.Version, uid: req.Uid, secret: req.Secret,
		heardAt: time.Now(), slots: map[uint32]*slot{}, minCopies: hintsFor(req), pools: poolHintsFor(req), logsIntents: req.LogsIntents,
		succeeds: req.Succeeds, generation: req.Generation,
	}
	if req.Uid != nil {
		s.rights, s.owes = map[uint64]uint32{}, map[uint64]pendingRecall{}
	}
	t.sessions[id] = s
	return s
}

// ownedBy reports whether the session is of that user, or of the cluster key if uid is nil.
func (s *session) ownedBy(uid *uint32) bool {
	return (s.uid == nil) == (uid == nil) && (uid == nil || *s.uid == *uid)
}

// Open begins a session. It ends the caller's earlier session with the same tag.
func (t *Table) Open(ctx context.Context, req *wire.OpenSessionRequest) (*wire.OpenSessionReply, error) {
	reply := &wire.OpenSessionReply{Timeout: int64(t.timeout)}
	return reply, t.db.Run(ctx, func(tx *txn.Tx) error {
		if err := t.cluster.CheckRestored(); err != nil {
			return err
		}
		if err := t.cluster.AwaitConfirmed(tx); err != nil {
			return err
		}
		if err := t.prepareRecord(tx.User, req); err != nil {
			return err
		}
		old := t.tagged(req)
		succeeds, err := checkSuccession(old, req)
		if err != nil {
			return err
		}
		if old != nil && !succeeds {
			t.end(tx, old)
		}
		t.BeginEpoch() // a restore may have raised it since the start
		reply.Session, reply.Seq = t.cluster.NewSession(tx), t.leases.Seq()
		reply.Cluster, reply.Restored = t.cluster.Super().Cluster, t.cluster.Super().RestoredIno
		s := t.add(reply.Session, req)
		s.user = tx.User
		if req.Version == "" {
			t.UnreportedReads.note(tx, true)
		}
		t.db.Put(tx, tables.Sessions.Key(reply.Session), req)
		if succeeds {
			t.bequeath(tx, old, s)
			reply.Succeeded, reply.Reclaiming = true, s.reclaiming
		}
		tx.CommitState()
		return nil
	})
}

// tagged returns the session that a new one evicts, or nil.
func (t *Table) tagged(req *wire.OpenSessionRequest) *session {
	for _, old := range t.sessions {
		if req.Tag != "" && old.tag == req.Tag && old.ownedBy(req.Uid) {
			return old
		}
	}
	return nil
}

// prepareRecord turns a request into the record of a session. That names the caller as its
// owner, so that its tag can end no one else's.
func (t *Table) prepareRecord(user *auth.User, req *wire.OpenSessionRequest) error {
	if len(req.Tag) > maxTag || len(req.Version) > maxInfo {
		return syscall.ENAMETOOLONG
	}
	cut := func(text []byte) []byte { return slices.Clone(text[:min(len(text), maxInfo)]) }
	info := cmp.Or(req.Info, &wire.ClientInfo{})
	req.Info = &wire.ClientInfo{Host: cut(info.Host), Pid: info.Pid, Name: cut(info.Name), Uid: info.Uid, Job: info.Job}
	if req.Uid, req.Secret = nil, nil; user == nil {
		return nil
	}
	req.Uid, req.Secret = &user.UID, []byte(rand.Text())
	count := 0
	for _, other := range t.sessions {
		if other.ownedBy(req.Uid) {
			count++
		}
	}
	if count >= wire.MaxUserSessions {
		return wire.Errorf(syscall.EUSERS, "a user may have %d sessions", wire.MaxUserSessions)
	}
	return nil
}

// Close ends the caller's session, unless that has ended already.
func (t *Table) Close(ctx context.Context, caller *wire.Caller) (*wire.Empty, error) {
	return &wire.Empty{}, t.db.Run(ctx, func(tx *txn.Tx) error {
		if t.sessions[caller.Session] == nil {
			return nil
		}
		s, err := t.find(tx, caller.Session)
		if err == nil {
			t.end(tx, s)
		}
		return err
	})
}

// end frees all that a session held. Whoever gets it next also gets a new map version,
// which no I/O server serves before it has fenced the session.
func (t *Table) end(tx *txn.Tx, s *session) {
	delete(t.sessions, s.id)
	t.db.Delete(tx, tables.Sessions.Key(s.id))
	for index, slot := range s.slots {
		t.db.Delete(tx, tables.Answers.Key(s.id, uint64(index)))
		if slot.waiting != nil {
			slot.waiting.Wake()
		}
	}
	t.leases.DropSession(s.id)
	t.locks.queue.DropSession(s.id)
	t.endReclaim(s)
	s.news.Fire()
	t.cluster.EndLoans(tx, s.id)
	t.cluster.Fence(tx)
}
