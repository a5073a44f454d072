package object

import (
	"cmp"
	"context"
	"sync"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store"
	"github.com/pfs/pfs/server/internal/object/turns"
)

func (s *Server) route() {
	handlePayload(s, wire.Read, wire.RightRead, s.read)
	handlePayload(s, wire.Write, wire.RightWrite, s.write)
	handle(s, wire.Stat, 0, s.stat)
	handle(s, wire.Sync, 0, s.sync)
	handle(s, wire.Space, wire.RightWrite, s.space)
	handle(s, wire.Seek, wire.RightRead|wire.RightWrite, s.seek)
	newKeeper(s).Route(s.rpc)
	s.routeCopies()
	routeQuarantine(s)
}

// Whether a request would do harm if it landed late.
const (
	looks   = false
	changes = true
)

// enter checks what all requests have in common, and waits for the request's map
// and for its turn, which the caller must release.
func (s *Server) enter(ctx context.Context, a *wire.Access, o *wire.Object, claim turns.Claim) (*group, *turns.Turn, error) {
	if err := cmp.Or(checkObject(o), s.gate.await(ctx, a.GetMapVersion())); err != nil {
		return nil, nil, err
	}
	turn, err := s.turns.Take(ctx, o, claim)
	if err != nil {
		return nil, nil, err
	}
	g, err := s.gate.admit(a, o.Group, claim.Changes())
	if err == nil && !claim.Changes() && turn.Overtook() {
		if err = s.awaitLength(ctx, turn, o, claim.End()); err == nil {
			g, err = s.gate.admit(a, o.Group, looks)
		}
	}
	if err != nil {
		turn.Release()
	}
	return g, turn, err
}

// awaitLength makes a request that finds the object's end wait for the earlier
// changes that move it. Their sessions may have been evicted since, and must not
// seem to write later. end is how far the request reads, or 0 if it asks for the length.
func (s *Server) awaitLength(ctx context.Context, turn *turns.Turn, o *wire.Object, end int64) error {
	// A failure here is one that the request itself is about to meet.
	state, _ := s.store.Stat(store.Request{Object: o})
	if end > 0 && end <= state.GetLength() {
		return nil
	}
	return turn.AwaitGrowth(ctx, state.GetLength())
}

// answer completes a state with what only the group knows.
func (g *group) answer(state *wire.ObjectState, err error) (*wire.ObjectState, error) {
	if err == nil {
		state.Losses = g.Losses
	}
	return state, err
}

func (s *Server) read(ctx context.Context, req *wire.ReadRequest, p *rpc.Payload) (*wire.ObjectState, error) {
	size, err := checkRuns(req.Runs)
	if err != nil {
		return nil, err
	}
	// A read that is lent leaves this untouched, and counts against its client all the same.
	out, err := p.Buffer(size)
	if err != nil {
		return nil, err
	}
	return s.serve(ctx, req, turns.Read(req.Runs), req.Runs, func(_ *group, r store.Request) (*wire.ObjectState, error) {
		if req.Unchecked && p.SendsFiles() && worthLending(req.Runs) {
			loan, state, err := s.store.Lend(r, req.Runs)
			if loan != nil {
				p.SendFile(loan.File, loan.Extents, loan.Return)
			}
			if loan != nil || err != nil {
				return state, err
			}
		}
		n, state, err := s.store.Read(r, req.Runs, out)
		if err == nil {
			p.Append(out[:n])
		}
		return state, err
	})
}

// worthLending reports whether the pieces are long enough for a system call each.
func worthLending(runs []*wire.Run) bool {
	var pieces, bytes int64
	for _, r := range runs {
		pieces, bytes = pieces+r.Count, bytes+r.Count*r.Length
	}
	return bytes >= pieces*(16<<10)
}

func (s *Server) stat(ctx context.Context, req *wire.ObjectRequest) (*wire.ObjectState, error) {
	return s.serve(ctx, req, turns.Read(nil), nil, func(_ *group, r store.Request) (*wire.ObjectState, error) {
		return s.store.Stat(r)
	})
}

func (s *Server) write(ctx context.Context, req *wire.WriteRequest, p *rpc.Payload) (*wire.ObjectState, error) {
	size, err := checkRuns(req.Runs)
	if err != nil {
		return nil, err
	}
	if size != len(p.Received) {
		return nil, invalid("the runs have %d bytes, but the payload has %d", size, len(p.Received))
	}
	return s.serve(ctx, req, turns.Write(req.Runs), req.Runs, func(g *group, r store.Request) (*wire.ObjectState, error) {
		if err := s.own.room(req.Object, reach(req.Runs), int64(size)); err != nil {
			return nil, err
		}
		err := s.forward(g, req.Object, func(to peer, o *wire.Object) error {
			return to.write(ctx, &wire.WriteRequest{Object: o, Runs: req.Runs, Stamp: req.Stamp}, p.Received)
		})
		if err != nil {
			return nil, err
		}
		r.Stamp, r.Mending = req.Stamp, req.Mending && g.role == follows
		r.Guessed = req.Guessed && r.Mending
		state, err := s.store.Write(r, req.Runs, p.Received)
		return state, s.compareIfFailed(g, err)
	})
}

func (s *Server) space(ctx context.Context, req *wire.SpaceRequest) (*wire.ObjectState, error) {
	if err := checkRange(req.Offset, req.Length); err != nil {
		return nil, err
	}
	claim := turns.Write([]*wire.Run{{Offset: req.Offset, Length: req.Length, Count: 1}})
	// The range may be far too long to mend as a whole.
	start := []*wire.Run{{Offset: req.Offset, Length: 1, Count: 1}}
	return s.serve(ctx, req, claim, start, func(g *group, r store.Request) (*wire.ObjectState, error) {
		if req.Reserve {
			if err := s.own.room(req.Object, req.Offset+req.Length, req.Length); err != nil {
				return nil, err
			}
		}
		err := s.forward(g, req.Object, func(to peer, o *wire.Object) error {
			return to.space(ctx, &wire.SpaceRequest{Object: o, Offset: req.Offset, Length: req.Length, Punch: req.Punch, Reserve: req.Reserve, Stamp: req.Stamp})
		})
		if err != nil {
			return nil, err
		}
		r.Stamp, r.Mending = req.Stamp, req.Mending && g.role == follows
		state, err := s.store.Space(r, req.Offset, req.Length, req.Punch, req.Reserve)
		return state, s.compareIfFailed(g, err)
	})
}

// sync takes no turn for the time that it lasts: it covers what was answered before it came.
func (s *Server) sync(ctx context.Context, req *wire.ObjectRequest) (*wire.ObjectState, error) {
	var g *group
	state, err := s.serve(ctx, req, turns.Read(nil), nil, func(admitted *group, r store.Request) (*wire.ObjectState, error) {
		if g = admitted; g.role != leads {
			// A mender names generations without their cuts, so a follower must not advance here.
			return &wire.ObjectState{}, nil
		}
		return s.store.Stat(r)
	})
	if err != nil {
		return nil, err
	}
	var others sync.WaitGroup
	var ofOthers error
	members := len(g.Members)
	if len(g.peers) > 0 {
		others.Go(func() { members, ofOthers = g.eachPeer(func(p peer) error { return p.Sync(ctx, req.Object) }) })
	}
	err = s.store.Sync(req.Object)
	others.Wait()
	if err = cmp.Or(err, ofOthers); err == nil && g.role == leads {
		err = s.requireSynced(ctx, g, req.Object, members)
	}
	return g.answer(state, err)
}

func (s *Server) seek(ctx context.Context, req *wire.SeekRequest) (*wire.SeekReply, error) {
	if err := checkRange(req.Offset, 0); err != nil {
		return nil, err
	}
	reply := &wire.SeekReply{}
	_, err := s.serve(ctx, req, turns.ReadAll(), nil, func(_ *group, r store.Request) (_ *wire.ObjectState, err error) {
		reply.Offset, err = s.store.Seek(r, req.Offset, req.Hole)
		return &wire.ObjectState{}, err
	})
	return reply, err
}
