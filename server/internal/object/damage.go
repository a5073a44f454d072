package object

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store"
	"github.com/pfs/pfs/server/internal/object/turns"
)

// absentProbe is how long a request that has met damage tries to reach a server with an old copy.
const absentProbe = 500 * time.Millisecond

// joinPatience is how long such a server may answer without joining, before the damage is reported.
const joinPatience = 15 * time.Second

// An operation does a request's work, in its turn.
type operation func(*group, store.Request) (*wire.ObjectState, error)

// serve does an operation. If the object is damaged, it mends the runs from the other
// copies and does it again. Damage that is left is reported to the metadata server.
func (s *Server) serve(ctx context.Context, req objectRequest, claim turns.Claim, runs []*wire.Run, do operation) (*wire.ObjectState, error) {
	var unmended error
	for mended, o := false, req.GetObject(); ; mended = true {
		g, turn, err := s.enter(ctx, req.GetAccess(), o, claim)
		if err != nil {
			return nil, err
		}
		code := wire.CodeOf(unmended)
		interrupted := code == wire.CodeUnavailable || code == wire.CodeStaleMap
		// A guessed checksum is good enough only once the other copies have been asked.
		state, err := do(g, store.Request{Object: o, Proven: len(g.peers) > 0 && (!mended || interrupted), Joining: g.Joiner(s.id) != nil})
		turn.Release()
		if err == nil && (g.role == leads || claim.Changes()) {
			state.GroupLost = s.store.TakeLostGroup(g.Id)
		}
		if err == nil && g.role == leads {
			s.repairIfDamaged(o, state)
			state.Damaged, state.GroupLost = false, false
		}
		switch {
		case wire.CodeOf(err) != wire.Code(syscall.EIO) || g.role != leads:
			return g.answer(state, err)
		case interrupted:
			return nil, unmended // another attempt may do better
		case !mended:
			// Even if this fails, it may have mended the primary's own copy.
			unmended = s.replication.Mend(ctx, o, runs)
		case s.copyIsComing(ctx, g):
			return nil, wire.Failf(wire.CodeUnavailable, "%v; a server that may mend it is about to join", err)
		default:
			s.replication.Report(ctx, o, runs)
			return nil, errors.Join(err, unmended)
		}
	}
}

// repairIfDamaged takes what a change has found out about one copy. state may be nil.
func (s *Server) repairIfDamaged(o *wire.Object, state *wire.ObjectState) {
	if state.GetDamaged() {
		s.replication.Rebuild(o)
	}
	if state.GetGroupLost() {
		s.replication.Suspect(o.Group)
	}
}

// copyIsComing reports whether a server with an old copy is running again, and could not be asked yet.
func (s *Server) copyIsComing(ctx context.Context, g *group) bool {
	ctx, cancel := context.WithTimeout(ctx, absentProbe)
	defer cancel()
	reachable := false
	for _, pool := range g.absent {
		if _, _, err := pool.Connect(ctx); err == nil {
			reachable = true
			break
		}
	}
	if !reachable {
		g.reachableSince.Store(nil)
	} else if since := g.reachableSince.Load(); since == nil {
		g.reachableSince.Store(new(time.Now()))
		return true
	} else if time.Since(*since) < joinPatience {
		return true
	}
	now := s.gate.current().groups[g.Id]
	return now == nil || now.Epoch != g.Epoch
}

func (s *Server) inspect(ctx context.Context, req *wire.InspectRequest) (*wire.DamageReport, error) {
	for _, suspect := range req.Suspects {
		if err := cmp.Or(checkMember(req.Group, suspect.Object), checkRange(max(suspect.Offset, 0), 0)); err != nil {
			return nil, err
		}
	}
	if _, err := s.enterGroup(ctx, req.Access, req.Group); err != nil {
		return nil, err
	}
	reply := &wire.DamageReport{}
	for _, suspect := range req.Suspects {
		at, err := s.replication.Inspect(ctx, suspect.Object, suspect.Offset)
		if err != nil {
			return nil, err
		}
		if at >= 0 {
			reply.Damage = append(reply.Damage, &wire.Damage{Object: suspect.Object, Offset: at})
		}
	}
	return reply, nil
}
