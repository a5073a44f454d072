package object

import (
	"context"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// An objectRequest is one that a user key may make, with a capability.
type objectRequest interface {
	proto.Message
	GetAccess() *wire.Access
	GetObject() *wire.Object
}

// handle serves a method to those who have one of the rights, or any capability
// if rights is 0.
func handle[Q objectRequest, R proto.Message](s *Server, m wire.Method[Q, R], rights uint32, h func(context.Context, Q) (R, error)) {
	rpc.Handle(s.rpc, m, func(ctx context.Context, req Q) (reply R, err error) {
		if err := s.permit(ctx, req, rights); err != nil {
			return reply, err
		}
		return h(ctx, req)
	})
}

func handlePayload[Q objectRequest, R proto.Message](s *Server, m wire.Method[Q, R], rights uint32, h func(context.Context, Q, *rpc.Payload) (R, error)) {
	rpc.HandlePayload(s.rpc, m, func(ctx context.Context, req Q, p *rpc.Payload) (reply R, err error) {
		if err := s.permit(ctx, req, rights); err != nil {
			return reply, err
		}
		return h(ctx, req, p)
	})
}

func (s *Server) permit(ctx context.Context, req objectRequest, rights uint32) error {
	user := rpc.User(ctx)
	if user == nil {
		return nil
	}
	a, o := req.GetAccess(), req.GetObject()
	switch c := a.GetCapability(); {
	case c == nil || o == nil || a.FromPrimary || !s.config.Key.Verify(c.Signature, wire.CapabilityPurpose, c.Signed(a.Session, user.UID, o)):
		return wire.Errorf(syscall.EACCES, "the request has no capability for this object")
	case rights != 0 && c.Rights&rights == 0:
		return wire.Errorf(syscall.EACCES, "the file was not opened for that")
	case time.Now().UnixNano()+s.skew.Load() > c.Expires:
		return wire.Errorf(syscall.EACCES, "the capability has expired")
	}
	return nil
}

// setClock takes the time from the metadata server, so that capabilities don't
// depend on the machines' clocks agreeing.
func (s *Server) setClock(now int64) { s.skew.Store(now - time.Now().UnixNano()) }
