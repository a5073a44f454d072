package object

import (
	"context"

	"github.com/pfs/pfs/internal/buffer"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store"
)

func (s *Server) route() {
	rpc.HandlePayload(s.rpc, wire.Read, s.read)
	rpc.HandlePayload(s.rpc, wire.Write, s.write)
	rpc.Handle(s.rpc, wire.Stat, s.stat)
	rpc.Handle(s.rpc, wire.Sync, s.sync)
	rpc.Handle(s.rpc, wire.Space, s.space)
	rpc.Handle(s.rpc, wire.Seek, s.seek)
}

// Whether a request would do harm if it landed late.
const (
	looks   = false
	changes = true
)

// request checks what all requests have in common, and waits for their map.
func (s *Server) request(ctx context.Context, a *wire.Access, o *wire.Object, change bool) (store.Request, error) {
	if err := checkObject(o); err != nil {
		return store.Request{}, err
	}
	admit := func() error { return s.gate.admit(a, o.Group, change) }
	return store.Request{Object: o, Admit: admit}, s.gate.await(ctx, a.GetMapVersion())
}

func (s *Server) read(ctx context.Context, req *wire.ReadRequest, p *rpc.Payload) (*wire.ObjectState, error) {
	size, err := checkRuns(req.Runs)
	if err != nil {
		return nil, err
	}
	r, err := s.request(ctx, req.Access, req.Object, looks)
	if err != nil {
		return nil, err
	}
	out := buffer.Get(size)
	p.Hold(out)
	n, state, err := s.store.Read(r, req.Runs, out.Bytes)
	if err != nil {
		return nil, err
	}
	p.Append(out.Bytes[:n])
	return state, nil
}

func (s *Server) write(ctx context.Context, req *wire.WriteRequest, p *rpc.Payload) (*wire.ObjectState, error) {
	size, err := checkRuns(req.Runs)
	if err != nil {
		return nil, err
	}
	if size != len(p.Received) {
		return nil, invalid("the runs have %d bytes, but the payload has %d", size, len(p.Received))
	}
	r, err := s.request(ctx, req.Access, req.Object, changes)
	if err != nil {
		return nil, err
	}
	r.Stamp = req.Stamp
	return s.store.Write(r, req.Runs, p.Received)
}

func (s *Server) stat(ctx context.Context, req *wire.ObjectRequest) (*wire.ObjectState, error) {
	r, err := s.request(ctx, req.Access, req.Object, looks)
	if err != nil {
		return nil, err
	}
	return s.store.Stat(r)
}

func (s *Server) sync(ctx context.Context, req *wire.ObjectRequest) (*wire.ObjectState, error) {
	r, err := s.request(ctx, req.Access, req.Object, looks)
	if err != nil {
		return nil, err
	}
	return s.store.Sync(r)
}

func (s *Server) space(ctx context.Context, req *wire.SpaceRequest) (*wire.ObjectState, error) {
	if err := checkRange(req.Offset, req.Length); err != nil {
		return nil, err
	}
	r, err := s.request(ctx, req.Access, req.Object, changes)
	if err != nil {
		return nil, err
	}
	r.Stamp = req.Stamp
	return s.store.Space(r, req.Offset, req.Length, req.Punch, req.Reserve)
}

func (s *Server) seek(ctx context.Context, req *wire.SeekRequest) (*wire.SeekReply, error) {
	if err := checkRange(req.Offset, 0); err != nil {
		return nil, err
	}
	r, err := s.request(ctx, req.Access, req.Object, looks)
	if err != nil {
		return nil, err
	}
	at, err := s.store.Seek(r, req.Offset, req.Hole)
	if err != nil {
		return nil, err
	}
	return &wire.SeekReply{Offset: at}, nil
}
