package collective

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/pfs/pfs/layout/datatype"
)

// roundBudget bounds what a rank sends or asks for in one round, and what an
// aggregator takes in.
const roundBudget = 16 << 20

// ReadAtAll is the collective form of [File.ReadAt]. Each rank passes its own buffer
// and offset, and one with nothing to read passes an empty buffer. A few ranks, the
// aggregators, each read whole runs of the file and deal the bytes out.
func (f *File) ReadAtAll(ctx context.Context, buf []byte, mem datatype.Type, off int64) error {
	return f.collective(ctx, opRead, func(c *call) error { return f.transfer(c, buf, mem, off) })
}

// WriteAtAll is the collective form of [File.WriteAt]. Each rank passes its own
// buffer and offset, and one with nothing to write passes an empty buffer. A few
// ranks, the aggregators, join the pieces and write them. Bytes that no rank writes
// are not touched, and where ranks overlap the highest wins.
func (f *File) WriteAtAll(ctx context.Context, buf []byte, mem datatype.Type, off int64) error {
	return f.collective(ctx, opWrite, func(c *call) error { return f.transfer(c, buf, mem, off) })
}

func (f *File) transfer(c *call, buf []byte, mem datatype.Type, off int64) error {
	v := f.view.Load()
	alone := v.read
	if c.op == opWrite {
		alone = v.write
	}
	r, err := v.request(buf, mem, off)
	if err == nil {
		err = alone(c.ctx, nil, datatype.Type{}, 0) // is the file open for this?
	}
	requests, err := c.share(err, r.span.start, r.span.end, r.size)
	if err != nil {
		return err
	}

	var spans []extent
	room := f.budget
	for _, r := range requests {
		if size := r[2]; size > 0 {
			spans, room = append(spans, extent{r[0], r[1]}), max(room-size, -1)
		}
	}
	if room < 0 && disjoint(spans) {
		// Large requests that don't interleave have nothing to gain from being joined.
		return c.agree(alone(c.ctx, buf, mem, off))
	}
	var end int64
	for _, s := range spans {
		end = max(end, s.end)
	}
	return (&rounds{f, c, newQueue(r, f.domains)}).run(end)
}

func disjoint(spans []extent) bool {
	slices.SortFunc(spans, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	for i := 1; i < len(spans); i++ {
		if spans[i].start < spans[i-1].end {
			return false
		}
	}
	return true
}

// rounds is a transfer in two phases: data moves between the ranks and the
// aggregators, and between those and the servers.
//
// Each round deals with all that any rank has in one window of the file, so ranks
// that overlap always meet at the aggregator. A window starts at the first byte that
// is left and is as wide as the budget allows. So the number of rounds follows the
// amount of data, however sparse it is.
type rounds struct {
	file  *File
	call  *call
	queue *queue
}

// run transfers everything. No rank has a byte at or past end.
func (r *rounds) run(end int64) error {
	var failure error // of this rank's write in the last round
	for {
		first, reach := r.queue.fill(r.file.budget)
		queued, err := r.call.share(failure, first, reach)
		if err != nil {
			return err
		}
		window := extent{math.MaxInt64, end}
		for _, q := range queued {
			window = extent{min(window.start, q[0]), min(window.end, q[1])}
		}
		if window.start == math.MaxInt64 {
			return nil
		}
		if window.end < end {
			window = r.file.domains.align(window)
		}
		if window, err = r.narrow(window); err != nil {
			return err
		}
		bodies, err := r.call.exchange(nil, r.messages(window.end))
		if err != nil {
			return err
		}
		if r.call.op == opWrite {
			failure = newBatch(bodies).write(r.call, r.file.file)
		} else if err := r.read(newBatch(bodies), window.end); err != nil {
			return err
		}
		r.queue.drop(window.end)
	}
}

// narrow cuts a window short until no aggregator gets more than the budget.
func (r *rounds) narrow(window extent) (extent, error) {
	for {
		loads, err := r.call.share(nil, r.queue.loads(window.end)...)
		if err != nil {
			return window, err
		}
		var highest int64
		for aggregator := range r.file.domains.aggregators {
			var sum int64
			for _, of := range loads {
				sum += of[aggregator]
			}
			highest = max(highest, sum)
		}
		if highest <= r.file.budget || window.size() == 1 {
			return window, nil
		}
		parts := (highest-1)/r.file.budget + 1
		window.end = window.start + max(window.size()/parts, 1)
		window = r.file.domains.align(window)
	}
}

// messages returns what this rank has for each aggregator below an offset: a list
// of extents, and for a write their bytes.
func (r *rounds) messages(end int64) [][]byte {
	d := r.file.domains
	lists := make([][]extent, d.aggregators)
	for p := range r.queue.below(end) {
		lists[p.aggregator] = append(lists[p.aggregator], p.extent)
	}
	send := r.call.toAll(nil)
	for aggregator, list := range lists {
		m := appendExtents(r.call.message(0), list)
		if r.call.op == opWrite {
			m = slices.Grow(m, int(totalSize(list)))
		}
		send[d.rank(aggregator)] = m
	}
	if r.call.op == opWrite {
		for p := range r.queue.below(end) {
			to := d.rank(p.aggregator)
			send[to] = r.queue.memory.gather(send[to], p.size())
		}
	}
	return send
}

// read answers the ranks, and takes the answers to this one into its buffer.
func (r *rounds) read(b *batch, end int64) error {
	replies, err := b.read(r.call, r.file.file)
	bodies, err := r.call.exchange(err, replies)
	if err != nil {
		return err
	}
	for p := range r.queue.below(end) {
		from := r.file.domains.rank(p.aggregator)
		r.queue.memory.scatter(bodies[from][:p.size()])
		bodies[from] = bodies[from][p.size():]
	}
	return nil
}
