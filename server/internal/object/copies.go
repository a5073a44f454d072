package object

import (
	"cmp"
	"context"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store"
	"github.com/pfs/pfs/server/internal/object/turns"
)

func (s *Server) routeCopies() {
	rpc.Handle(s.rpc, wire.DoChores, s.takeChores)
	rpc.Handle(s.rpc, wire.List, s.list)
	rpc.Handle(s.rpc, wire.GetDigest, s.digest)
	rpc.Handle(s.rpc, wire.Shape, s.shape)
	rpc.Handle(s.rpc, wire.QuarantineCopy, s.quarantineCopy)
	rpc.Handle(s.rpc, wire.Inspect, s.inspect)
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
		return s.own.Chores(ctx, objects, req.Delete)
	})
}

func (s *Server) list(ctx context.Context, req *wire.ListRequest) (*wire.ListReply, error) {
	if _, err := s.enterGroup(ctx, req.Access, req.Group); err != nil {
		return nil, err
	}
	names, last, err := s.own.List(ctx, req.Group, store.Name{Ino: req.AfterIno, Index: req.AfterIndex})
	reply := &wire.ListReply{Last: last}
	for _, name := range names {
		reply.Inos, reply.Indexes = append(reply.Inos, name.Ino), append(reply.Indexes, name.Index)
	}
	return reply, err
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
	return s.reshape(ctx, req, func() error {
		d, err := s.store.Digest(req.Object, wire.MaxFileSize-store.PageSize, false)
		if d.GetUnknown() != "" {
			// A primary of the first release takes this object for a missing one.
			err = s.store.Quarantine().Add(req.Object)
		}
		if err != nil {
			return err
		}
		return s.store.Shape(req.Object, req.Length, req.Lost)
	})
}

func (s *Server) quarantineCopy(ctx context.Context, req *wire.ShapeRequest) (*wire.Empty, error) {
	return s.reshape(ctx, req, func() error { return s.own.Quarantine(ctx, req.Object, req.Length, req.Hold) })
}

// reshape checks a primary's request, and makes its change in the object's turn.
func (s *Server) reshape(ctx context.Context, req *wire.ShapeRequest, change func() error) (*wire.Empty, error) {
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
	return &wire.Empty{}, change()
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
	if _, err := s.enterGroup(ctx, req.Access, req.Group); err != nil {
		return nil, err
	}
	return s.replication.Check(ctx, req)
}
