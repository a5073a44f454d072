package layers

import (
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/replication"
	"github.com/pfs/pfs/server/internal/object/span"
)

var labelSpan = span.Of(0, format.BlockSize)

// makeLayers makes those of the layers with these numbers that are needed and don't exist.
func (c copies) makeLayers(known []*wire.ObjectLayer, numbers ...uint32) (made []*wire.ObjectLayer, _ error) {
	for _, wanted := range known {
		if wanted.Made || wanted.Length == 0 || !slices.Contains(numbers, wanted.Number) {
			continue
		}
		length, err := c.makeLayer(wanted)
		if err != nil {
			return nil, explain(err)
		}
		made = append(made, &wire.ObjectLayer{Number: wanted.Number, Snapshot: wanted.Snapshot, Made: true, Length: length})
	}
	return made, nil
}

// makeLayer keeps what an earlier attempt has left, which the metadata server may have forgotten.
func (c copies) makeLayer(wanted *wire.ObjectLayer) (length int64, _ error) {
	o, label := c.object(wanted.Number, 0), format.LayerLabel{Snapshot: wanted.Snapshot, Covers: wanted.Snapshot, Limit: wanted.Length}
	d, err := c.keeper.Store.Digest(o, 0, false)
	if err != nil {
		return 0, err
	}
	length, unfinished := format.LayerLength(wanted.Length), d.Exists || d.Unknown != ""
	if d.Length >= format.LayerStart {
		switch old, err := c.open(wanted.Number, d.Length); {
		case err == nil && old.Snapshot != wanted.Snapshot:
			return 0, wire.Errorf(syscall.EIO, "%v is that of another snapshot", format.KeyOf(o))
		case err == nil:
			label, length, unfinished = old.LayerLabel, d.Length, false
		case !isDamage(err):
			return 0, err
		}
	}
	if err := c.keeper.Room(c.ctx, o, span.Runs(labelSpan), labelSpan.Len()); err != nil {
		return 0, err
	}
	return length, c.locked(o, span.All(), func() error {
		return c.change(func(r replication.Replica) error {
			if unfinished {
				if err := r.ApplyPending(c.ctx, []*wire.Object{o}, true); err != nil {
					return err
				}
			}
			// What the snapshot holds must not go in a power cut with the writes that follow it.
			if err := r.Sync(c.ctx, c.object(0, 0)); err != nil {
				return err
			}
			if err := r.Shape(c.ctx, o, length, nil); err != nil {
				return err
			}
			// A label is written to a layer that is durable in all its length, so it vouches for its holes.
			if err := r.Sync(c.ctx, o); err != nil {
				return err
			}
			return c.writeLabel(r, o, label)
		})
	})
}

func (c copies) writeLabel(r replication.Replica, o *wire.Object, label format.LayerLabel) error {
	if err := r.Patch(c.ctx, o, span.Runs(labelSpan), label.Encode(), false); err != nil {
		return err
	}
	return r.Sync(c.ctx, o)
}

// findForgotten returns the layers that this server has, and the metadata server does not know as made.
func (c copies) findForgotten(known []*wire.ObjectLayer) (found []*wire.ObjectLayer, _ error) {
	const page = 1024
	for after, more := c.live.Name(), true; more; {
		names, err := c.keeper.Store.ListAfter(c.live.Group, after, page)
		if err != nil {
			return nil, err
		}
		more = len(names) == page
		for _, after = range names {
			number, index := wire.SplitIndex(after.Index)
			if after.Ino != c.live.Ino {
				return found, nil
			}
			if index != c.live.Index || slices.ContainsFunc(known, func(l *wire.ObjectLayer) bool { return l.Number == number && l.Made }) {
				continue
			}
			d, err := c.keeper.Store.Digest(c.object(number, 0), 0, false)
			if err != nil {
				return nil, err
			}
			// One without a label was never finished, and so has no blocks.
			if l, err := c.open(number, max(d.Length, format.LayerStart)); err == nil {
				found = append(found, &wire.ObjectLayer{Number: number, Snapshot: l.Snapshot, Made: true, Length: d.Length})
			} else if !isDamage(err) {
				return nil, err
			}
		}
	}
	return found, nil
}
