package handler

import (
	"context"
	"syscall"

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
func handle[Q objectRequest, R proto.Message](s *rpc.Server, h *Handler, m wire.Method[Q, R], rights uint32, serve func(context.Context, Q) (R, error)) {
	rpc.Handle(s, m, func(ctx context.Context, req Q) (reply R, err error) {
		if err := h.permit(ctx, req, rights); err != nil {
			return reply, err
		}
		return serve(ctx, req)
	})
}

func handlePayload[Q objectRequest, R proto.Message](s *rpc.Server, h *Handler, m wire.Method[Q, R], rights uint32, serve func(context.Context, Q, *rpc.Payload) (R, error)) {
	rpc.HandlePayload(s, m, func(ctx context.Context, req Q, p *rpc.Payload) (reply R, err error) {
		if err := h.permit(ctx, req, rights); err != nil {
			return reply, err
		}
		return serve(ctx, req, p)
	})
}

func (h *Handler) permit(ctx context.Context, req objectRequest, rights uint32) error {
	user := rpc.User(ctx)
	if user == nil {
		return nil
	}
	a, o := req.GetAccess(), req.GetObject()
	switch c := a.GetCapability(); {
	case c == nil || o == nil || a.FromPrimary || !h.Key.Verify(c.Signature, wire.CapabilityPurpose, c.Signed(a.Session, user.UID, o)):
		return wire.Errorf(syscall.EACCES, "the request has no capability for this object")
	case rights != 0 && c.Rights&rights == 0:
		return wire.Errorf(syscall.EACCES, "the file was not opened for that")
	case h.Now() > c.Expires:
		return wire.Errorf(syscall.EACCES, "the capability has expired")
	case c.Sealed > 0 && changesBelow(req, c.Sealed):
		return wire.Errorf(syscall.EPERM, "the file is immutable or append-only")
	}
	return nil
}
