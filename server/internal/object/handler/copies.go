package handler

import (
	"cmp"
	"context"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/pending"
	"github.com/pfs/pfs/server/internal/object/rangelock"
	"github.com/pfs/pfs/server/internal/object/validate"
)

var errNotPrimary = validate.Invalid("only a group's primary may ask that")

// enterGroup is enter for a request about a whole group.
func (h *Handler) enterGroup(ctx context.Context, a *wire.Access, group uint32) (*clusterview.Group, error) {
	if err := h.Views.Await(ctx, a.GetMapVersion()); err != nil {
		return nil, err
	}
	return h.Views.Admit(a, group, looks)
}

func (h *Handler) applyPending(ctx context.Context, req *wire.ChoreRequest) (*wire.Empty, error) {
	if !req.Access.GetFromPrimary() {
		return nil, errNotPrimary
	}
	if _, err := h.enterGroup(ctx, req.Access, req.Group); err != nil {
		return nil, err
	}
	return &wire.Empty{}, pending.WithLocks(ctx, h.Locks, req.Group, req.Objects, func(objects []*wire.Object) error {
		if _, err := h.Views.Admit(req.Access, req.Group, changes); err != nil {
			return err
		}
		return h.Repairs.Own().ApplyPending(ctx, objects, req.Delete)
	})
}

func (h *Handler) list(ctx context.Context, req *wire.ListRequest) (*wire.ListReply, error) {
	if _, err := h.enterGroup(ctx, req.Access, req.Group); err != nil {
		return nil, err
	}
	names, last, err := h.Repairs.Own().List(ctx, req.Group, format.Name{Ino: req.AfterIno, Index: req.AfterIndex})
	reply := &wire.ListReply{Last: last}
	for _, name := range names {
		reply.Inos, reply.Indexes = append(reply.Inos, name.Ino), append(reply.Indexes, name.Index)
	}
	return reply, err
}

func checkPageStart(off int64) error {
	if off%format.PageSize != 0 {
		return validate.Invalid("offset %d is not the start of a page", off)
	}
	return validate.Range(off, 0)
}

func (h *Handler) digest(ctx context.Context, req *wire.DigestRequest) (*wire.Digest, error) {
	if err := checkPageStart(req.Offset); err != nil {
		return nil, err
	}
	_, lock, err := h.enter(ctx, req.Access, req.Object, rangelock.ReadAll())
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	if req.Uncache {
		defer h.Store.Uncache(req.Object, req.Offset)
	}
	return h.Store.Digest(req.Object, req.Offset, req.Verify)
}

func (h *Handler) shape(ctx context.Context, req *wire.ShapeRequest) (*wire.Empty, error) {
	return h.reshape(ctx, req, func() error {
		d, err := h.Store.Digest(req.Object, wire.MaxFileSize-format.PageSize, false)
		if d.GetUnknown() != "" {
			// A primary of the first release takes this object for a missing one.
			err = h.Store.Quarantine().Add(req.Object)
		}
		if err == nil {
			err = h.Reserve.Admit(0, func() (disk, object bool, err error) { return false, !d.Exists, nil })
		}
		if err != nil {
			return err
		}
		return h.Store.Shape(req.Object, req.Length, req.Lost)
	})
}

func (h *Handler) quarantineCopy(ctx context.Context, req *wire.ShapeRequest) (*wire.Empty, error) {
	return h.reshape(ctx, req, func() error { return h.Repairs.Own().Quarantine(ctx, req.Object, req.Length, req.Hold) })
}

// reshape checks a primary's request, and makes its change under the object's lock.
func (h *Handler) reshape(ctx context.Context, req *wire.ShapeRequest, change func() error) (*wire.Empty, error) {
	err := validate.Range(0, req.Length)
	for _, lost := range req.Lost {
		err = cmp.Or(err, validate.Range(lost.Start, lost.End-lost.Start))
	}
	if !req.Access.GetFromPrimary() {
		err = errNotPrimary
	}
	if err != nil {
		return nil, err
	}
	_, lock, err := h.enter(ctx, req.Access, req.Object, rangelock.WriteAll())
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	return &wire.Empty{}, change()
}

func (h *Handler) measure(ctx context.Context, req *wire.ListRequest) (*wire.ObjectState, error) {
	if _, err := h.enterGroup(ctx, req.Access, req.Group); err != nil {
		return nil, err
	}
	used, err := h.Store.Used(req.Group)
	return &wire.ObjectState{Used: used}, err
}

func (h *Handler) check(ctx context.Context, req *wire.CheckRequest) (*wire.CheckReply, error) {
	if err := checkPageStart(req.Offset); err != nil {
		return nil, err
	}
	if _, err := h.enterGroup(ctx, req.Access, req.Group); err != nil {
		return nil, err
	}
	return h.Repairs.Check(ctx, req)
}

func (h *Handler) inspect(ctx context.Context, req *wire.InspectRequest) (*wire.DamageReport, error) {
	for _, suspect := range req.Suspects {
		if err := cmp.Or(validate.Member(req.Group, suspect.Object), validate.Range(max(suspect.Offset, 0), 0)); err != nil {
			return nil, err
		}
	}
	if _, err := h.enterGroup(ctx, req.Access, req.Group); err != nil {
		return nil, err
	}
	reply := &wire.DamageReport{}
	for _, suspect := range req.Suspects {
		at, err := h.Repairs.Inspect(ctx, suspect.Object, suspect.Offset)
		if err != nil {
			return nil, err
		}
		if at >= 0 {
			reply.Damage = append(reply.Damage, &wire.Damage{Object: suspect.Object, Offset: at})
		}
	}
	return reply, nil
}
