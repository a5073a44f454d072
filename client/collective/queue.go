package collective

import (
	"iter"
	"math"
	"slices"
)

// pieceCost is about the memory that it takes to keep track of one piece. With its
// bytes, that is the cost of the piece against the budget of a round.
const pieceCost = 64

// A piece is a part of a request that lies within one stripe unit.
type piece struct {
	extent
	aggregator int
}

// A queue holds the next pieces of a request, up to a budget. They rise.
type queue struct {
	request
	domains domains
	pieces  []piece
	cost    int64
	block   extent // the rest of the cursor's last block; empty at the end
}

func newQueue(r request, d domains) *queue {
	q := &queue{request: r, domains: d}
	q.nextBlock()
	return q
}

func (q *queue) nextBlock() {
	at, length := q.file.Next(math.MaxInt64)
	q.block = extent{q.disp + at, q.disp + at + length}
}

// fill tops the queue up. It returns the offsets of the first byte in it and of the
// first that is not yet, each math.MaxInt64 if there is none.
func (q *queue) fill(budget int64) (first, reach int64) {
	var (
		unit       extent
		aggregator int
	)
	for q.block.size() > 0 && q.cost < budget {
		start := q.block.start
		if start >= unit.end {
			unit, aggregator = q.domains.locate(start)
		}
		size := min(q.block.size(), unit.end-start, budget-q.cost)
		q.pieces = append(q.pieces, piece{extent{start, start + size}, aggregator})
		q.cost += size + pieceCost
		if q.block.start += size; q.block.size() == 0 {
			q.nextBlock()
		}
	}
	first, reach = math.MaxInt64, math.MaxInt64
	if len(q.pieces) > 0 {
		first = q.pieces[0].start
	}
	if q.block.size() > 0 {
		reach = q.block.start
	}
	return first, reach
}

// below yields what lies of the pieces below an offset.
func (q *queue) below(end int64) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		for _, p := range q.pieces {
			if p.end = min(p.end, end); p.start >= end || !yield(p) {
				return
			}
		}
	}
}

// loads returns what the pieces below an offset would cost each aggregator.
func (q *queue) loads(end int64) []int64 {
	loads := make([]int64, q.domains.aggregators)
	for p := range q.below(end) {
		loads[p.aggregator] += p.size() + pieceCost
	}
	return loads
}

// drop removes what lies of the pieces below an offset.
func (q *queue) drop(end int64) {
	whole := 0
	for p := range q.below(end) {
		q.cost -= p.size()
		if rest := &q.pieces[whole]; rest.end > end {
			rest.start = end
		} else {
			q.cost -= pieceCost
			whole++
		}
	}
	q.pieces = slices.Delete(q.pieces, 0, whole)
}
