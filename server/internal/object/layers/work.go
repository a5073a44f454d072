package layers

import (
	"cmp"
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/replication"
	"github.com/pfs/pfs/server/internal/object/span"
)

// Work does one step of the work that the metadata server asks for. The caller has the whole object
// locked. Any step can be repeated.
func (r *Request) Work(ctx context.Context, g *clusterview.Group, work *wire.LayerWork) (*wire.LayerProgress, error) {
	c := copies{r, ctx, g}
	switch kind := work.Kind.(type) {
	case *wire.LayerWork_Cut:
		return c.prepareCut(kind.Cut, work.Progress)
	case *wire.LayerWork_Merge:
		return c.merge(kind.Merge, work.Progress)
	case *wire.LayerWork_Delete:
		return &wire.LayerProgress{Done: true}, c.delete(kind.Delete)
	}
	return nil, wire.Errorf(syscall.EINVAL, "the request names no work that this server knows")
}

// resume returns where work on a layer goes on. A snapshot may have come or gone since the last step.
func resume(progress *wire.LayerProgress, l *layer, start int64) int64 {
	if progress.GetLayer() != l.number {
		return start
	}
	return max(start, progress.Offset)
}

// prepareCut saves the data past a length. It then lowers the layer's limit, which stands for the holes.
func (c copies) prepareCut(length int64, progress *wire.LayerProgress) (*wire.LayerProgress, error) {
	p, err := c.plan(need{saving: true, fresh: progress == nil})
	if err != nil {
		return nil, err
	}
	s, err := c.saverOf(p, p.target)
	if s == nil {
		return &wire.LayerProgress{Done: true}, err
	}
	next, err := s.saveSomeData(span.Of(resume(progress, s.layer, length), wire.MaxFileSize))
	if err != nil || next < wire.MaxFileSize {
		return &wire.LayerProgress{Layer: s.layer.number, Offset: next}, explain(err)
	}
	label := s.layer.LayerLabel
	label.Limit = min(label.Limit, length)
	return &wire.LayerProgress{Done: true}, c.relabel(s.layer, label)
}

func (c copies) relabel(l *layer, label format.LayerLabel) error {
	defer c.keeper.forget(c.live)
	return c.locked(l.object, labelSpan, func() error {
		return c.change(func(r replication.Replica) error { return c.writeLabel(r, l.object, label) })
	})
}

// merge counts on the newer layer to take no new blocks, since no snapshot needs it.
func (c copies) merge(m *wire.LayerMerge, progress *wire.LayerProgress) (*wire.LayerProgress, error) {
	p, err := c.plan(need{fresh: progress == nil})
	if err != nil {
		return nil, err
	}
	from := p.find(m.GetFrom())
	if from != nil && p.find(m.GetInto()) == nil {
		if p, err = c.plan(need{makes: m.GetInto(), fresh: true}); err != nil {
			return nil, err
		}
	}
	// The older layer is not made if its snapshots hold none of the object.
	s, err := c.saverOf(p, m.GetInto())
	switch {
	case from == nil || s == nil && err == nil:
		return &wire.LayerProgress{Done: true}, nil
	case err != nil || from.broken != nil:
		return nil, cmp.Or(err, from.broken)
	}
	next, err := s.saveSomeOf(savedData{c, from}, span.Of(resume(progress, s.layer, 0), wire.MaxFileSize))
	if err != nil || next < wire.MaxFileSize {
		return &wire.LayerProgress{Layer: s.layer.number, Offset: next}, err
	}
	label := s.layer.LayerLabel
	label.Limit, label.Covers = min(label.Limit, from.Limit), max(label.Covers, from.Covers)
	return &wire.LayerProgress{Done: true}, c.relabel(s.layer, label)
}

// delete is for a layer that the metadata server has stored as deleted, so that no old copy brings it back.
func (c copies) delete(number uint32) error {
	if number == 0 || number > wire.MaxLayerNumber {
		return wire.Errorf(syscall.EINVAL, "%d is no layer's number", number)
	}
	defer c.keeper.forget(c.live)
	gone := c.object(number, 0)
	return c.locked(gone, span.All(), func() error {
		return c.change(func(r replication.Replica) error { return r.ApplyPending(c.ctx, []*wire.Object{gone}, true) })
	})
}

// savedData is the blocks of one layer.
type savedData struct {
	copies
	layer *layer
}

func (d savedData) nextData(off int64) (int64, error) {
	at, err := d.seekSaved(d.layer, off, false)
	if at >= d.layer.object.End-format.LayerStart {
		at = wire.MaxFileSize
	}
	return at, err
}

func (d savedData) nextHole(off int64) (int64, error) { return d.seekSaved(d.layer, off, true) }
