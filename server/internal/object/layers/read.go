package layers

import (
	"cmp"
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

// windowSize bounds the blocks that a read of small pieces fetches together.
const windowSize = 256 << 10

// A Held is an object as a snapshot holds it. It is valid while the caller has the live object locked.
type Held struct{ chain chain }

// Open returns the object that a request names in a snapshot.
func (r *Request) Open(ctx context.Context, g *clusterview.Group, o *wire.Object) (Held, error) {
	snapshot := o.Snapshot()
	if o.End == 0 {
		return Held{}, nil // nothing is kept of objects that had not been written
	}
	if r.keeper.Views.Snapshots() == 0 {
		return Held{}, wire.ErrSnapshotGone
	}
	c := copies{r, ctx, g}
	p, err := c.plan(need{snapshot: snapshot})
	if err != nil {
		return Held{}, err
	}
	if p.ends[snapshot] != o.End {
		return Held{}, wire.Errorf(syscall.ESTALE, "%v ends at %d in the snapshot, and not at %d", r.live, p.ends[snapshot], o.End)
	}
	return Held{chain{c, p.since(snapshot), p.ends[snapshot]}}, nil
}

// Length returns how far the object was written.
func (h Held) Length() int64 { return h.chain.end }

// Read copies the bytes of the runs to out, and returns their number. It leaves out those past the length.
func (h Held) Read(runs []*wire.Run, out []byte) (n int, err error) {
	scratch := buffer.Get(windowSize)
	defer scratch.Free()
	w := window{bytes: scratch.Bytes}
	for _, run := range runs {
		for piece := range span.Pieces([]*wire.Run{run}) {
			for piece.Hi = min(piece.Hi, h.Length()); !piece.Empty(); {
				copied, err := h.readStart(piece, run, &w, out[n:])
				if err != nil {
					return 0, err
				}
				n, piece.Lo = n+copied, piece.Lo+int64(copied)
			}
		}
	}
	return n, nil
}

// A window has the blocks that were last fetched for pieces that don't fill them.
type window struct {
	span.Span
	bytes []byte
	lost  span.Set
}

// readStart reads some of the first bytes of a piece.
func (h Held) readStart(piece span.Span, run *wire.Run, w *window, out []byte) (n int, err error) {
	if whole := span.Of(piece.Lo, span.RoundDown(piece.Hi, format.BlockSize)); piece.Lo%format.BlockSize == 0 && !whole.Empty() {
		lost, err := h.chain.read(whole.Lo, out[:whole.Len()])
		return int(whole.Len()), cmp.Or(err, h.checkWhole(lost))
	}
	if piece.Lo < w.Lo || piece.Lo >= w.Hi {
		w.Span = windowAt(piece, run)
		if w.lost, err = h.chain.read(w.Lo, w.bytes[:w.Len()]); err != nil {
			return 0, err
		}
	}
	piece = piece.Intersect(w.Span)
	return copy(out, w.bytes[piece.Lo-w.Lo:piece.Hi-w.Lo]), h.checkWhole(w.lost.Within(piece))
}

func (h Held) checkWhole(lost span.Set) error {
	if len(lost) == 0 {
		return nil
	}
	return wire.Errorf(syscall.EIO, "%v: what the snapshot holds at offset %d is lost", h.chain.live, lost[0].Lo)
}

// windowAt returns the blocks to fetch for the start of a piece. They are all blocks that the run touches.
func windowAt(piece span.Span, run *wire.Run) span.Span {
	start := span.RoundDown(piece.Lo, format.BlockSize)
	if run.Count > 1 && run.Stride > 0 && run.Stride <= format.BlockSize {
		return span.Of(start, min(start+windowSize, span.RoundUp(span.Extent(run).Hi, format.BlockSize)))
	}
	return span.Of(start, start+format.BlockSize)
}

// Next returns the first offset from off that is in a hole, or else the first that may be data, or -1 if there is none.
func (h Held) Next(off int64, hole bool) (int64, error) {
	if hole {
		at, err := h.chain.nextHole(off)
		return max(at, off), err
	}
	at, err := h.chain.nextData(off)
	if at >= h.Length() {
		at = -1
	}
	return at, err
}
