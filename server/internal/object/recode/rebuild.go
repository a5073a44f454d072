package recode

import (
	"context"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/rangelock"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/validate"
)

// A rebuilder puts right one object of a file with parity.
//
// It writes only where the object's own server finds bytes missing, lost or wrong. Each change names the
// object's end, so whatever it passes over stays an error until it is written or punched, and never reads as a hole.
type rebuilder struct {
	*Worker
	file   objects.File
	index  int
	object *wire.Object
}

func (w *Worker) rebuildObject(ctx context.Context, req *wire.RebuildStep) (*wire.StepReply, error) {
	file, err := objects.FileOf(req.File, w.session, req.Access.GetMapVersion())
	if err != nil {
		return nil, err
	}
	if int(req.Index) >= req.File.Scheme().Objects() {
		return nil, validate.Invalid("inode %d has no parity for object %d", req.File.Ino, req.Index)
	}
	r := rebuilder{w, file, int(req.Index), file.Object(int(req.Index))}
	next, err := w.step(ctx, req.Offset, r.object.End, func(client *objects.Client, off int64) (int64, error) { return r.rebuildPage(ctx, client, off) })
	return &wire.StepReply{Next: next}, err
}

// rebuildPage returns the next page that may be damaged.
func (r rebuilder) rebuildPage(ctx context.Context, client *objects.Client, off int64) (next int64, _ error) {
	end := r.object.End
	page := span.Of(off, min(off+pageSize, end))
	d, err := client.DigestPage(ctx, r.file.MapVersion, r.object, off, true)
	if err != nil {
		return 0, err
	}
	// A copy that is unknown has no length. The first write has it moved to the quarantine.
	faults := span.FromWire(d.Lost, d.Bad, d.Guessed).Add(span.Of(d.Length, end)).Within(page)
	if len(faults) == 0 {
		return max(off+pageSize, span.RoundDown(min(d.Next, d.Length), pageSize)), nil
	}
	sparse := r.file.Inode.UsedBy(r.index) < end
	if sparse && faults.Contains(page) {
		// One punch does for all the pages of a large hole.
		if hole := span.RoundDown(min(client.SkipHoles(ctx, r.file, r.index, off), end), pageSize); hole > off {
			return hole, client.PunchObject(ctx, r.file, r.index, off, hole-off)
		}
	}
	buf := buffer.Get(pageSize)
	defer buf.Free()
	for _, fault := range faults {
		fault = fault.Widen(blocksum.Size).Intersect(page)
		shard := buf.Bytes[:fault.Len()]
		err := client.Derive(ctx, r.file, r.index, fault.Lo, shard)
		if err == nil && len(d.Bad) > 0 {
			d.Bad, err = nil, r.condemn(ctx, off)
		}
		if err == nil {
			err = r.replace(ctx, client, fault.Lo, shard, sparse)
		}
		if err != nil {
			return 0, err
		}
	}
	return off + pageSize, nil
}

func (r rebuilder) replace(ctx context.Context, client *objects.Client, off int64, shard []byte, sparse bool) (err error) {
	for part, data := range stretches(shard, off, sparse) {
		if m := (split.Message{Object: r.index}); data {
			add(&m, shard, off, part)
			err = client.WriteObject(ctx, r.file, m)
		} else {
			err = client.PunchObject(ctx, r.file, r.index, part.Lo, part.Len())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// condemn marks the blocks of a page that fail their sums as lost. If the power failed while one was being
// overwritten, it would otherwise get a guessed sum, and an object with no other copy serves those.
func (r rebuilder) condemn(ctx context.Context, off int64) error {
	lock, err := r.Locks.Take(ctx, r.object, rangelock.WriteAll())
	if err != nil {
		return err
	}
	defer lock.Release()
	if g := r.Views.Current().Groups[r.object.Group]; g == nil || g.Role != clusterview.Leads {
		return clusterview.NotServed(r.object.Group, 0)
	}
	d, err := r.Store.Digest(r.object, off, true)
	if err != nil || len(d.Bad) == 0 {
		return err
	}
	return r.Store.Shape(r.object, d.Length, d.Bad)
}
