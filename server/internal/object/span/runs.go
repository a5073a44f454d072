package span

import (
	"iter"

	"github.com/pfs/pfs/internal/wire"
)

// Runs returns s as the runs of a request.
func Runs(s Span) []*wire.Run { return []*wire.Run{{Offset: s.Lo, Length: s.Len(), Count: 1}} }

// Extent returns the smallest span that holds a run.
func Extent(r *wire.Run) Span {
	if r.Count == 0 || r.Length == 0 {
		return Span{}
	}
	last := r.Offset + (r.Count-1)*r.Stride
	return Of(min(r.Offset, last), max(r.Offset, last)+r.Length)
}

// Reach returns the offset after the last byte of any run.
func Reach(runs []*wire.Run) (reach int64) {
	for _, r := range runs {
		reach = max(reach, Extent(r).Hi)
	}
	return reach
}

// Pieces yields the pieces of runs, in order.
func Pieces(runs []*wire.Run) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for _, r := range runs {
			for i := range r.Count {
				if off := r.Offset + i*r.Stride; !yield(Of(off, off+r.Length)) {
					return
				}
			}
		}
	}
}
