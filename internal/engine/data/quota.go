package data

import (
	"context"
	"errors"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/quota"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
)

// renewQuota takes the quota grant from a view that is as new as the inode.
func (w *Writer) renewQuota(view *wire.View) {
	w.grant, w.ownersLimited = nil, view.OwnersLimited
	if view.Allowance != nil {
		w.grant = quota.NewGrant(*view.Allowance, w.file.inode.Meta(), w.file.used())
		w.grant.EndAfter(time.Duration(view.AllowanceLife))
	}
}

// QuotaMayRefuse reports whether a change gives the file an owner or a group that may have no room for it.
func (w *Writer) QuotaMayRefuse(c *wire.AttrChange) bool {
	if !w.ownersLimited {
		return false
	}
	now := w.file.Attrs()
	return c.Uid != nil && *c.Uid != now.UID || c.Gid != nil && *c.Gid != now.GID
}

func (w *Writer) quotaFile() quota.File {
	f := w.file
	return quota.File{Inline: f.Inline(), InlineLimit: f.inode.Meta().GetLayout().GetInlineSize(), Size: f.Size()}
}

// SpendQuota charges a write of the span, unless it has been, and reports whether it may go ahead.
func (w *Writer) SpendQuota(c *quota.Claim, target extent.Span) bool {
	return w.grant == nil || w.grant.Spend(c, w.quotaFile(), target)
}

// AskForQuota meets a claim that SpendQuota has refused, or fails with EDQUOT. It lets
// go of the mutex, so the write must then start again.
func (w *Writer) AskForQuota(ctx context.Context, s *session.Session, c *quota.Claim, target extent.Span) error {
	f := w.file
	// After a failed write the lease is being given up, which may wait for this call.
	if err := w.Save(ctx, s); err != nil && !errors.Is(err, ErrFailedWrites) {
		return err
	}
	if w.SpendQuota(c, target) {
		return nil
	}
	unknown := extent.Between(max(target.Start, w.grant.Backed()), target.End)
	if unknown.Len() > 0 {
		if err := f.Probe(ctx, s); err != nil {
			return err
		}
	}
	holes, err := quota.FindHoles(unknown, f.Size(), func(off, end int64, hole bool) (int64, error) {
		return f.Reader.Seek(ctx, s, off, end, hole)
	})
	if err != nil {
		return err
	}
	if growth := c.Growth(w.quotaFile(), target, holes); growth > 0 {
		req := &wire.AllowRequest{Caller: &wire.Caller{Session: s.ID}, Ino: f.inode.Meta().Ino, Bytes: growth}
		var view *wire.View
		if f.client.Monitor.Unlocked(func() { view, err = f.client.Server.Allow(ctx, req) }); err != nil {
			return err
		}
		c.WriteThrough = view.GetWriteThrough()
		if w.renewQuota(view); w.grant != nil {
			w.grant.Charge(c, growth)
		}
	}
	c.Met = true
	return nil
}
