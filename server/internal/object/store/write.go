package store

import (
	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/blockfile"
	"github.com/pfs/pfs/server/internal/object/store/volume"
)

// Write stores payload, the bytes of the runs in order. Where pieces overlap,
// the later wins. A write that fails may have stored some of its blocks.
func (s *Store) Write(r Request, runs []*wire.Run, payload []byte) (*wire.ObjectState, error) {
	return s.update(r, runs, func(c change) error { return c.write(runs, payload) })
}

func (c change) write(runs []*wire.Run, payload []byte) error {
	o := c.o
	if len(payload) == 0 {
		return nil
	}
	if err := o.create(); err != nil {
		return err
	}
	if err := c.keepSparse(runs); err != nil {
		return err
	}
	if err := c.keepGap(runs, c.Object.End); err != nil {
		return err
	}
	if c.Guessed && !o.Interrupted {
		// Guesses are looked for only in objects that have this mark.
		o.Interrupted = true
		if err := o.syncHeader(); err != nil {
			return err
		}
	}
	err := c.keepingHeader(func() error {
		_, err := blockfile.EachWindow(runs, wire.MaxFileSize, payload, c.writeWindow)
		return err
	})
	// A label is the one block of a layer that changes, so its entry must not go on saying that it was a hole.
	if err == nil && o.key.IsLayer() && runs[0].Offset < format.LayerStart {
		err = o.flush()
	}
	if err != nil {
		return err
	}
	return c.clearLost(runs)
}

func (c change) writeWindow(w *blockfile.Window) error {
	o := c.o
	blocks := w.Bounds.Widen(blockSize)
	// The image starts with what must be kept of partly written blocks.
	m := blockfile.ImageOf(w.Bounds, w.Payload)
	var edges blockfile.BlockSet
	if len(w.Pieces) > 1 || w.Bounds != blocks {
		scratch := buffer.Get(int(blocks.Len()))
		defer scratch.Free()
		m = blockfile.ImageOf(blocks, scratch.Bytes)
		edges = w.Edges()
		if err := c.fetchEdges(w, m, &edges); err != nil {
			return err
		}
		in := w.Payload
		for _, s := range w.Pieces {
			in = in[copy(m.At(s), in):]
		}
	}

	old, err := o.files.Page(blocks.Lo, o.Length)
	if err != nil {
		return err
	}
	sums, touched := old.Sums, w.Touched()
	for off := blocks.Lo; off < blocks.Hi; off += blockSize {
		if touched[blockfile.Slot(off)] {
			sums[blockfile.Slot(off)] = blocksum.Of(m.Block(off))
		}
	}
	guessed := c.keptBy(w, old.Guessed)
	if c.Guessed {
		for s := range touched.Stretches(blocks, 0) {
			guessed = guessed.Add(s)
		}
	}
	if err := o.announce(blocks, sums[blockfile.Slot(blocks.Lo):blockfile.Slot(blocks.Hi-1)+1], guessed); err != nil {
		return err
	}
	// A block between two that were fetched came with them. Writing it back as it
	// is costs less than a system call, and no crash can change it.
	for i := blockfile.Slot(blocks.Lo) + 1; i < blockfile.Slot(blocks.Hi-1); i++ {
		touched[i] = touched[i] || edges[i-1] && edges[i+1] && sums[i] != hole
	}
	for s := range touched.Stretches(blocks, 0) {
		s = s.Intersect(w.Bounds)
		if err := o.files.Data.WriteAt(m.At(s), s.Lo); err != nil {
			return err
		}
		if dense := o.recent.note(s); !dense.Empty() {
			o.store.startWriteback(writeback{o.files.Data, dense, (c.Spare || o.key.IsLayer()) && s.Len() >= streamWrite})
		}
	}
	o.Length = max(o.Length, w.Bounds.Hi)
	return nil
}

// fetchEdges reads the blocks that a write covers only in part. It gives up one that the
// disk can't read if the write needs nothing of it, or if another copy has the rest.
// It empties edges if it has not read the blocks between them.
func (c change) fetchEdges(w *blockfile.Window, m blockfile.Image, edges *blockfile.BlockSet) error {
	o := c.o
	discard := func(off int64) error { return o.discard(off, m.Block(off)) }
	if err := o.files.Fetch(m, edges, o.Length, discard); !volume.IsDamage(err) {
		return err
	}
	// Unreadable sums are no reason to give up data.
	if _, err := o.files.Page(m.Lo, o.Length); err != nil {
		return err
	}
	for off := m.Lo; off < m.Hi; off += blockSize {
		block := span.Of(off, off+blockSize)
		err := o.files.Fetch(m.Part(block), edges, o.Length, discard)
		if volume.IsDamage(err) && (c.Repairing || c.Joining || len(c.keptBy(w, span.Set{block})) == 0) {
			err = discard(off)
		}
		if err != nil {
			return err
		}
	}
	*edges = blockfile.BlockSet{}
	return nil
}

// keptBy returns those of some blocks in which a write leaves old bytes that are not lost.
func (c change) keptBy(w *blockfile.Window, blocks span.Set) (kept span.Set) {
	o := c.o
	if len(blocks) == 0 {
		return nil
	}
	left := blocks.Within(span.Of(0, o.Length)).Minus(o.lost.Lost())
	for _, s := range w.Pieces {
		left = left.Remove(s)
	}
	for _, s := range left {
		kept = kept.Add(s.Widen(blockSize))
	}
	return kept
}
