package layers

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/replication"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store"
)

// BeforeWrite saves the blocks that a write is about to change. live is the write's request to the store.
func (r *Request) BeforeWrite(ctx context.Context, g *clusterview.Group, live store.Request, runs []*wire.Run) error {
	lowest := int64(wire.MaxFileSize)
	for _, run := range runs {
		if s := span.Extent(run); !s.Empty() {
			lowest = min(lowest, s.Lo)
		}
	}
	s, err := copies{r, ctx, g}.saverFor(live, lowest)
	if s == nil {
		return err
	}
	return explain(s.save(blocksOf(runs, s.layer.Limit)))
}

// BeforePunch is BeforeWrite for a punch, which leaves the holes as they are.
func (r *Request) BeforePunch(ctx context.Context, g *clusterview.Group, live store.Request, hole span.Span) error {
	s, err := copies{r, ctx, g}.saverFor(live, hole.Lo)
	for s != nil && err == nil && hole.Lo < min(hole.Hi, s.layer.Limit) {
		hole.Lo, err = s.saveSomeData(hole)
		err = explain(err)
	}
	return err
}

func explain(err error) error {
	if err != nil {
		err = fmt.Errorf("saving blocks for a snapshot: %w", err)
	}
	return err
}

// blocksOf returns the blocks in which runs have bytes below a limit.
func blocksOf(runs []*wire.Run, limit int64) (blocks span.Set) {
	var pieces []span.Span
	for s := range span.Pieces(runs) {
		if s.Hi = min(s.Hi, limit); !s.Empty() {
			pieces = append(pieces, s.Widen(format.BlockSize))
		}
	}
	slices.SortFunc(pieces, func(a, b span.Span) int { return cmp.Compare(a.Lo, b.Lo) })
	for _, s := range pieces {
		blocks = blocks.Add(s)
	}
	return blocks
}

// A saver puts blocks into one layer.
type saver struct {
	// chain starts with that layer.
	chain
	layer *layer
}

// saverFor returns nil if no snapshot needs any of the object's bytes from an offset on.
func (c copies) saverFor(live store.Request, from int64) (*saver, error) {
	if c.group.Role != clusterview.Leads || c.keeper.Views.Snapshots() == 0 {
		return nil, nil
	}
	// No layer's limit is past the object's end, so a file that only grows costs no question.
	state, err := c.keeper.Store.Stat(store.Request{Object: live.Object})
	if err != nil || from >= max(state.Length, live.Object.End) {
		return nil, err
	}
	p, err := c.plan(need{saving: true})
	if err != nil {
		return nil, err
	}
	return c.saverOf(p, p.target)
}

// saverOf returns nil if the layer has not been made.
func (c copies) saverOf(p *plan, number uint32) (*saver, error) {
	l := p.find(number)
	switch {
	case l == nil:
		return nil, nil
	case l.broken != nil:
		// Should it become readable again, it must not lack a block.
		return nil, fmt.Errorf("%w; delete that snapshot, or write the file anew", l.broken)
	}
	return &saver{chain{c, p.made[slices.Index(p.made, l):], wire.MaxFileSize}, l}, nil
}

// save returns once the blocks are durable on every copy.
func (s *saver) save(blocks span.Set) error {
	in := savedIn{format.KeyOf(s.layer.object), s.layer.Snapshot, s.group.Epoch}
	if blocks = s.keeper.saved.lacking(in, blocks); len(blocks) == 0 {
		return nil
	}
	for batch := range batches(blocks) {
		all := span.Of(format.LayerStart+batch[0].Lo, format.LayerStart+batch[len(batch)-1].Hi)
		if err := s.locked(s.layer.object, all, func() error { return s.write(batch) }); err != nil {
			return err
		}
	}
	if err := s.sync(s.layer.object); err != nil {
		return err
	}
	s.keeper.saved.add(in, blocks)
	return nil
}

// batches yields the blocks in parts that each fit in a message.
func batches(blocks span.Set) iter.Seq[span.Set] {
	return func(yield func(span.Set) bool) {
		var batch span.Set
		room := int64(wire.MaxPayload)
		for _, s := range blocks {
			for !s.Empty() {
				part := span.Of(s.Lo, min(s.Hi, s.Lo+room))
				if batch, room, s.Lo = append(batch, part), room-part.Len(), part.Hi; room > 0 {
					continue
				}
				if !yield(batch) {
					return
				}
				batch, room = nil, wire.MaxPayload
			}
		}
		if len(batch) > 0 {
			yield(batch)
		}
	}
}

// write copies blocks to the layer. One that the layer has already is written again as it is,
// since another copy may lack it.
func (s *saver) write(blocks span.Set) error {
	var size int64
	for _, part := range blocks {
		size += part.Len()
	}
	scratch := buffer.Get(int(size))
	defer scratch.Free()
	data, runs, flawed, err := s.gather(blocks, scratch.Bytes[:0])
	if err != nil {
		return err
	}
	o := s.layer.object
	if len(flawed) > 0 {
		s.damage = append(s.damage, damage{o, flawed[0]})
	}
	if err := s.keeper.Room(s.ctx, o, runs, int64(len(data))); err != nil {
		return err
	}
	return s.change(func(r replication.Replica) error {
		// All of such a block is lost until the rest has been written, so that it never reads as zeros.
		if len(flawed) > 0 {
			if err := r.Shape(s.ctx, o, o.End, flawed.Wire()); err != nil {
				return err
			}
		}
		return r.Patch(s.ctx, o, runs, data, false)
	})
}

// gather appends what can be read of the blocks to data, as the layer stores it. flawed has the blocks
// of which bytes are lost. It and the runs have the layer's offsets.
func (s *saver) gather(blocks span.Set, data []byte) (_ []byte, runs []*wire.Run, flawed span.Set, _ error) {
	for _, part := range blocks {
		out := data[len(data):][:part.Len()]
		lost, err := s.read(part.Lo, out)
		if err != nil {
			return nil, nil, nil, err
		}
		for off := part.Lo; off < part.Hi; off += format.BlockSize {
			if block := span.Of(off, off+format.BlockSize); lost.Overlaps(block) {
				flawed = flawed.Add(block)
			} else {
				s.layer.zeros.Encode(out[off-part.Lo:][:format.BlockSize])
			}
		}
		for _, kept := range (span.Set{part}).Minus(lost) {
			data = append(data, out[kept.Lo-part.Lo:kept.Hi-part.Lo]...)
			runs = append(runs, &wire.Run{Offset: format.LayerStart + kept.Lo, Length: kept.Len(), Count: 1})
		}
	}
	return data, runs, shift(flawed, format.LayerStart), nil
}

// stepBytes bounds the data that one step of long work saves, with the object locked.
const stepBytes = 16 << 20

// A source finds the data and the holes of an object.
type source interface {
	nextData(off int64) (int64, error)
	nextHole(off int64) (int64, error)
}

// saveSomeData saves the first of the data in a range, and returns how far it has come.
func (s *saver) saveSomeData(within span.Span) (next int64, _ error) {
	return s.saveSomeOf(chain{s.copies, s.layers, s.layer.Limit}, within)
}

func (s *saver) saveSomeOf(from source, within span.Span) (next int64, err error) {
	left := span.Of(within.Lo, min(within.Hi, s.layer.Limit))
	var blocks span.Set
	for room := int64(stepBytes); room > 0 && !left.Empty(); {
		if left.Lo, err = from.nextData(left.Lo); err != nil || left.Empty() {
			break
		}
		var end int64
		if end, err = from.nextHole(left.Lo); err != nil {
			break
		}
		data := span.Of(left.Lo, min(max(end, left.Lo+1), left.Hi, left.Lo+room)).Widen(format.BlockSize)
		blocks, room, left.Lo = blocks.Add(data), room-data.Len(), data.Hi
	}
	if err == nil {
		err = s.save(blocks)
	}
	if left.Empty() {
		return within.Hi, err
	}
	return left.Lo, err
}
