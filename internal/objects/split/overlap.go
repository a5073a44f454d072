package split

import (
	"cmp"
	"container/heap"
	"slices"
)

// sortPieces sorts pieces by offset, and reports whether any overlap.
func sortPieces(pieces []piece) (overlap bool) {
	if disjoint(pieces) {
		return false
	}
	slices.SortFunc(pieces, func(a, b piece) int { return cmp.Compare(a.off, b.off) })
	return !disjoint(pieces)
}

// disjoint reports whether each piece ends before the next begins.
func disjoint(pieces []piece) bool {
	for i := 1; i < len(pieces); i++ {
		if pieces[i].off < pieces[i-1].end() {
			return false
		}
	}
	return true
}

// keepLatest returns, in order, the parts of sorted pieces that no later piece
// covers.
func keepLatest(pieces []piece) []piece {
	var (
		kept []piece
		open latestFirst // pieces that begin at or before pos
		pos  int64
	)
	for len(pieces) > 0 || len(open) > 0 {
		if len(open) == 0 {
			pos = pieces[0].off
		}
		for ; len(pieces) > 0 && pieces[0].off == pos; pieces = pieces[1:] {
			heap.Push(&open, &pieces[0])
		}
		latest := open[0]
		end := latest.end()
		if len(pieces) > 0 {
			end = min(end, pieces[0].off)
		}
		kept = append(kept, piece{off: pos, buf: latest.buf[pos-latest.off : end-latest.off]})
		for pos = end; len(open) > 0 && open[0].end() <= pos; {
			heap.Pop(&open)
		}
	}
	return kept
}

// latestFirst is a heap of pieces.
type latestFirst []*piece

func (h latestFirst) Len() int           { return len(h) }
func (h latestFirst) Less(i, j int) bool { return h[i].seq > h[j].seq }
func (h latestFirst) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *latestFirst) Push(p any)        { *h = append(*h, p.(*piece)) }

func (h *latestFirst) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
