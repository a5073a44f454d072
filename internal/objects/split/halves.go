package split

import "math"

// Len returns the size of the message's payload.
func (m Message) Len() int { return m.Below(math.MaxInt64) }

// Halves returns two messages that together read into buf what m reads. It reports false if
// m has only one piece, and that lies within one block of that size.
func (m Message) Halves(buf []byte, block int64) (first, second Message, ok bool) {
	first.Object, second.Object = m.Object, m.Object
	switch r := m.Runs[0]; {
	case len(m.Runs) > 1:
		first.Runs, second.Runs = m.Runs[:len(m.Runs)/2], m.Runs[len(m.Runs)/2:]
	case r.Count > 1:
		half := r.Count / 2
		first.Runs, second.Runs = r.pieces(0, half), r.pieces(half, r.Count)
	case r.Offset/block != (r.end()-1)/block:
		middle := (r.Offset/block + (r.end()-1)/block + 1) / 2 * block
		first.Runs = []Run{{Offset: r.Offset, Length: middle - r.Offset, Count: 1}}
		second.Runs = []Run{{Offset: middle, Length: r.end() - middle, Count: 1}}
	default:
		return first, second, false
	}
	first.Bufs, second.Bufs = [][]byte{buf[:first.Len()]}, [][]byte{buf[first.Len():]}
	return first, second, true
}

// pieces returns the run's pieces from one up to another.
func (r Run) pieces(from, to int64) []Run {
	if r.Offset, r.Count = r.Offset+from*r.Stride, to-from; r.Count == 1 {
		r.Stride = 0
	}
	return []Run{r}
}
