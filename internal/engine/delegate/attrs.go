package delegate

import (
	"context"

	"github.com/pfs/pfs/internal/engine/intents"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
)

// SetAttr makes a change that has no size. With xattrs, only the server works out all its effects.
func (d *Delegate[T]) SetAttr(ctx context.Context, n T, req *wire.SetAttrRequest) (done bool, _ error) {
	allowed := func() bool {
		return logsAll(n) && d.mayChange(n) && !shared(n) && !n.Lease().Meta().HasXattrs && !n.Dirty()
	}
	if !allowed() {
		return false, nil
	}
	if err := d.awaitRoom(ctx); err != nil || !allowed() {
		return false, err
	}
	p, err := intents.SetAttr(req, n.Lease().Meta())
	if err == nil {
		d.log.Append(p)
	}
	return err == nil, err
}

// Commit logs a commit that was prepared in session s, unless the client needs the server's answer to it.
func (d *Delegate[T]) Commit(ctx context.Context, s *session.Session, n T, req *wire.CommitRequest) (*intents.Entry, error) {
	if req.Release != nil || req.BeginWriting || req.Failed || !logsAll(n) || !d.mayChange(n) {
		return nil, nil
	}
	if err := d.awaitRoom(ctx); err != nil || s.Ended() || !d.mayChange(n) {
		return nil, err
	}
	p, err := intents.Commit(req, n.Lease().Meta())
	if err != nil {
		return nil, err
	}
	return d.log.Append(p), nil
}
