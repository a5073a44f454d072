package layers

import (
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

// A layer is one that has been made. It never changes.
type layer struct {
	number uint32
	object *wire.Object
	format.LayerLabel
	zeros format.ZeroMark
	// broken says why its label can't be read. Nothing is known of its blocks then.
	broken error
}

// A chain is the live object as it was before some of its layers were made.
type chain struct {
	copies
	// layers has the oldest first.
	layers []*layer
	// end is the offset from which the object was zeros.
	end int64
}

// rest returns where the first layer's missing blocks are.
func (c chain) rest() chain { return chain{c.copies, c.layers[1:], min(c.end, c.layers[0].Limit)} }

// read fills out with the whole blocks from an offset on, and returns the bytes of those that are lost.
func (c chain) read(off int64, out []byte) (lost span.Set, _ error) {
	wanted := min(max(c.end-off, 0), int64(len(out)))
	defer clear(out[wanted:])
	switch {
	case wanted == 0:
		return nil, nil
	case len(c.layers) == 0:
		return c.readAround(c.object(0, c.end), off, out[:wanted])
	case c.layers[0].broken != nil:
		clear(out)
		return span.Set{span.Of(off, off+wanted)}, nil
	}
	missing, lost, err := c.readSaved(c.layers[0], span.Of(off, off+span.RoundUp(wanted, format.BlockSize)), out)
	for i := 0; i < len(missing) && err == nil; i++ {
		var more span.Set
		more, err = c.rest().read(missing[i].Lo, out[missing[i].Lo-off:missing[i].Hi-off])
		lost = lost.Plus(more)
	}
	return lost.Within(span.Of(off, off+wanted)), err
}

// readSaved reads those of some blocks that a layer has, and returns the others. It has each block of which it has lost bytes.
func (c copies) readSaved(l *layer, blocks span.Span, out []byte) (missing, lost span.Set, _ error) {
	first, err := c.seekSaved(l, blocks.Lo, false)
	stored := span.Of(first, l.object.End-format.LayerStart).Widen(format.BlockSize).Intersect(blocks)
	if err != nil || stored.Empty() {
		return span.Set{blocks}, nil, err
	}
	lost, err = c.readAround(l.object, format.LayerStart+stored.Lo, out[stored.Lo-blocks.Lo:stored.Hi-blocks.Lo])
	lost, missing = shift(lost, -format.LayerStart), missing.Add(span.Of(blocks.Lo, stored.Lo))
	for off := stored.Lo; off < stored.Hi; off += format.BlockSize {
		if block := span.Of(off, off+format.BlockSize); !lost.Overlaps(block) && !l.zeros.Decode(out[off-blocks.Lo:][:format.BlockSize]) {
			missing = missing.Add(block)
		}
	}
	return missing.Add(span.Of(stored.Hi, blocks.Hi)), lost, err
}

func shift(set span.Set, by int64) (moved span.Set) {
	for _, s := range set {
		moved = append(moved, span.Of(s.Lo+by, s.Hi+by))
	}
	return moved
}

// seekSaved is seek by the offsets of the live object.
func (c copies) seekSaved(l *layer, off int64, hole bool) (int64, error) {
	at, err := c.seek(l.object, format.LayerStart+off, hole)
	return at - format.LayerStart, err
}

// nextData returns the first offset from off that may not be in a hole, or the end.
func (c chain) nextData(off int64) (int64, error) {
	switch {
	case off >= c.end:
		return c.end, nil
	case len(c.layers) == 0:
		return c.seek(c.object(0, c.end), off, false)
	case c.layers[0].broken != nil:
		return off, nil
	}
	l, rest := c.layers[0], c.rest()
	saved, err := c.seekSaved(l, off, false)
	if err != nil {
		return 0, err
	}
	below, err := rest.nextData(off)
	if saved >= l.object.End-format.LayerStart {
		saved = c.end
	}
	if below >= rest.end {
		below = c.end
	}
	return min(saved, below, c.end), err
}

// nextHole returns an offset from off that is in a hole, or the end. All before it may be data.
func (c chain) nextHole(off int64) (int64, error) {
	for off < c.end {
		at, err := c.skipData(off)
		if at == off || err != nil {
			return at, err
		}
		off = at
	}
	return c.end, nil
}

// skipData returns where the data at off ends in the first of the chain's objects that has any there.
func (c chain) skipData(off int64) (int64, error) {
	switch {
	case off >= c.end:
		return off, nil
	case len(c.layers) == 0:
		return c.seek(c.object(0, c.end), off, true)
	case c.layers[0].broken != nil:
		return c.end, nil
	}
	if at, err := c.seekSaved(c.layers[0], off, true); at > off || err != nil {
		return at, err
	}
	return c.rest().skipData(off)
}
