package object

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store"
	"github.com/pfs/pfs/server/internal/object/turns"
)

const (
	// listPage and checkPage bound the objects of one reply.
	listPage  = 50_000
	checkPage = 10_000
	checkTime = time.Second
)

func (s *Server) routeCopies() {
	rpc.Handle(s.rpc, wire.DoChores, s.takeChores)
	rpc.Handle(s.rpc, wire.List, s.list)
	rpc.Handle(s.rpc, wire.GetDigest, s.digest)
	rpc.Handle(s.rpc, wire.Shape, s.shape)
	rpc.Handle(s.rpc, wire.Check, s.check)
	rpc.Handle(s.rpc, wire.Measure, s.measure)
}

var errNotPrimary = invalid("only a group's primary may ask that")

// enterGroup is enter for a request about a whole group.
func (s *Server) enterGroup(ctx context.Context, a *wire.Access, group uint32) (*group, error) {
	if err := s.gate.await(ctx, a.GetMapVersion()); err != nil {
		return nil, err
	}
	return s.gate.admit(a, group, looks)
}

func (s *Server) takeChores(ctx context.Context, req *wire.ChoreRequest) (*wire.Empty, error) {
	if !req.Access.GetFromPrimary() {
		return nil, errNotPrimary
	}
	if _, err := s.enterGroup(ctx, req.Access, req.Group); err != nil {
		return nil, err
	}
	return &wire.Empty{}, s.inTurns(ctx, req.Group, req.Objects, func(objects []*wire.Object) error {
		if _, err := s.gate.admit(req.Access, req.Group, changes); err != nil {
			return err
		}
		return s.own.chores(ctx, objects, req.Delete)
	})
}

func (s *Server) list(ctx context.Context, req *wire.ListRequest) (*wire.ListReply, error) {
	if _, err := s.enterGroup(ctx, req.Access, req.Group); err != nil {
		return nil, err
	}
	names, err := s.ownNames(req.Group)
	names = after(names, store.Name{Ino: req.AfterIno, Index: req.AfterIndex})
	reply := &wire.ListReply{Last: len(names) <= listPage}
	for _, name := range names[:min(len(names), listPage)] {
		reply.Inos, reply.Indexes = append(reply.Inos, name.Ino), append(reply.Indexes, name.Index)
	}
	return reply, err
}

func after(names []store.Name, last store.Name) []store.Name {
	i, found := slices.BinarySearchFunc(names, last, store.Name.Compare)
	if found {
		i++
	}
	return names[i:]
}

func checkPageStart(off int64) error {
	if off%store.PageSize != 0 {
		return invalid("offset %d is not the start of a page", off)
	}
	return checkRange(off, 0)
}

func (s *Server) digest(ctx context.Context, req *wire.DigestRequest) (*wire.Digest, error) {
	if err := checkPageStart(req.Offset); err != nil {
		return nil, err
	}
	_, turn, err := s.enter(ctx, req.Access, req.Object, turns.ReadAll())
	if err != nil {
		return nil, err
	}
	defer turn.Release()
	return s.store.Digest(req.Object, req.Offset, req.Verify)
}

func (s *Server) shape(ctx context.Context, req *wire.ShapeRequest) (*wire.Empty, error) {
	err := checkRange(0, req.Length)
	for _, lost := range req.Lost {
		err = cmp.Or(err, checkRange(lost.Start, lost.End-lost.Start))
	}
	if !req.Access.GetFromPrimary() {
		err = errNotPrimary
	}
	if err != nil {
		return nil, err
	}
	_, turn, err := s.enter(ctx, req.Access, req.Object, turns.WriteAll())
	if err != nil {
		return nil, err
	}
	defer turn.Release()
	return &wire.Empty{}, s.store.Shape(req.Object, req.Length, req.Lost)
}

func (s *Server) measure(ctx context.Context, req *wire.ListRequest) (*wire.ObjectState, error) {
	if _, err := s.enterGroup(ctx, req.Access, req.Group); err != nil {
		return nil, err
	}
	used, err := s.store.Used(req.Group)
	return &wire.ObjectState{Used: used}, err
}

func (s *Server) check(ctx context.Context, req *wire.CheckRequest) (*wire.CheckReply, error) {
	if err := checkPageStart(req.Offset); err != nil {
		return nil, err
	}
	g, err := s.enterGroup(ctx, req.Access, req.Group)
	if err != nil {
		return nil, err
	}
	done := store.Name{Ino: req.AfterIno, Index: req.AfterIndex}
	names, err := s.checkList(ctx, g, done == store.Name{})
	if err != nil {
		return nil, err
	}
	reply, until, off := &wire.CheckReply{}, time.Now().Add(checkTime), req.Offset
	pause := func() bool { return time.Now().After(until) || len(reply.Objects) >= checkPage }
	for _, name := range after(names, done) {
		m := s.newMender(g.Id, name, mendMode{verify: req.Verify, repair: req.Repair})
		if off, err = m.pages(ctx, off, pause); err != nil {
			return nil, err
		}
		if m.exists {
			reply.Objects = append(reply.Objects, m.found)
		}
		if off == 0 {
			done = name
		}
		if off != 0 || pause() {
			reply.Next = &wire.CheckRequest{Group: g.Id, AfterIno: done.Ino, AfterIndex: done.Index, Offset: off, Verify: req.Verify, Repair: req.Repair}
			break
		}
	}
	return reply, nil
}

// A listing is the objects of the group that was checked last.
type listing struct {
	group uint32
	names []store.Name
}

// checkList spares the later requests of one check from listing the group again.
func (s *Server) checkList(ctx context.Context, g *group, first bool) ([]store.Name, error) {
	if last := s.checked.Load(); !first && last != nil && last.group == g.Id {
		return last.names, nil
	}
	names, err := s.allNames(ctx, g)
	if err == nil {
		s.checked.Store(&listing{g.Id, names})
	}
	return names, err
}

// ownNames lists this server's objects of a group, with those being made.
func (s *Server) ownNames(group uint32) ([]store.Name, error) {
	busy := s.turns.Busy(group)
	stored, err := s.store.List(group)
	return sortedSet(append(stored, busy...)), err
}

// allNames lists the objects that any copy of a group has.
func (s *Server) allNames(ctx context.Context, g *group) ([]store.Name, error) {
	names, err := s.ownNames(g.Id)
	for _, p := range g.peers {
		theirs, failure := p.list(ctx, g.Id)
		names, err = append(names, theirs...), cmp.Or(err, failure)
	}
	return sortedSet(names), err
}

func sortedSet(names []store.Name) []store.Name {
	slices.SortFunc(names, store.Name.Compare)
	return slices.Compact(names)
}
