package collective

import (
	"cmp"
	"iter"
	"slices"

	"github.com/pfs/pfs/client"
)

// A batch is what the ranks ask of one aggregator in a round. Its segments hold
// just the bytes that some rank named. So a write leaves the gaps between them
// alone, with no need to read them first, and a read fetches each byte once.
type batch struct {
	extents  [][]extent // by rank
	data     [][]byte   // by rank: the bytes of its extents, for a write
	segments []client.Segment
}

func newBatch(bodies [][]byte) *batch {
	b := &batch{extents: make([][]extent, len(bodies)), data: make([][]byte, len(bodies))}
	for rank, body := range bodies {
		b.extents[rank], b.data[rank] = cutExtents(body)
	}
	merged := union(b.extents)
	buf := make([]byte, totalSize(merged))
	b.segments = make([]client.Segment, len(merged))
	for i, e := range merged {
		b.segments[i], buf = client.Segment{Offset: e.start, Buf: buf[:e.size()]}, buf[e.size():]
	}
	return b
}

// places yields the part of a segment that each extent of a rank stands for.
func (b *batch) places(rank int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		rest := b.segments
		for _, e := range b.extents[rank] {
			if compareEnd(rest[0], e.end) < 0 {
				i, _ := slices.BinarySearchFunc(rest, e.end, compareEnd)
				rest = rest[i:]
			}
			if !yield(rest[0].Buf[e.start-rest[0].Offset:][:e.size()]) {
				return
			}
		}
	}
}

func compareEnd(s client.Segment, end int64) int {
	return cmp.Compare(s.Offset+int64(len(s.Buf)), end)
}

// write stores the ranks' data. Where they overlap the highest rank wins.
func (b *batch) write(c *call, file *client.File) error {
	for rank, data := range b.data {
		for place := range b.places(rank) {
			data = data[copy(place, data):]
		}
	}
	_, err := file.WriteList(c.ctx, b.segments)
	return err
}

// read returns a message for each rank, with the bytes of its extents.
func (b *batch) read(c *call, file *client.File) ([][]byte, error) {
	// What lies past the end of the file stays zero.
	if _, err := file.ReadList(c.ctx, b.segments); err != nil && !pastEnd(err) {
		return nil, err
	}
	replies := make([][]byte, len(b.extents))
	for rank, list := range b.extents {
		replies[rank] = c.message(int(totalSize(list)))
		for place := range b.places(rank) {
			replies[rank] = append(replies[rank], place...)
		}
	}
	return replies, nil
}
