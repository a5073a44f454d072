package split

// A Run is Count pieces of an object, each Length bytes long, that begin Stride
// bytes apart. Stride is 0 if Count is 1.
type Run struct {
	Offset, Length, Stride, Count int64
}

func (r Run) end() int64 { return r.Offset + (r.Count-1)*r.Stride + r.Length }

// A Message is one request to one object.
type Message struct {
	// Object is the index of the object among the file's.
	Object int
	// Runs has at least one run. Their pieces rise, and neither overlap nor touch.
	Runs []Run
	// Bufs is the payload: parts of the segments' own buffers, in the order of the
	// runs' bytes.
	Bufs [][]byte

	repeats []repeat
}

// A repeat stands for bytes that a read wants in a second place.
type repeat struct{ to, from []byte }

// Span returns the range of the object in which the runs lie.
func (m Message) Span() (start, end int64) {
	return m.Runs[0].Offset, m.Runs[len(m.Runs)-1].end()
}

// Below returns how many bytes of the payload lie below an offset in the object.
func (m Message) Below(off int64) int {
	var n int64
	for _, r := range m.Runs {
		if off >= r.end() {
			n += r.Count * r.Length
			continue
		}
		if rest := off - r.Offset; rest > 0 {
			stride := max(r.Stride, r.Length)
			n += rest/stride*r.Length + min(rest%stride, r.Length)
		}
		break
	}
	return int(n)
}

// Finish completes a read whose reply filled the first n bytes of Bufs. It zeroes
// the rest, and hands bytes on to the segments that overlap.
func (m Message) Finish(n int) {
	for _, buf := range m.Bufs {
		filled := min(n, len(buf))
		clear(buf[filled:])
		n -= filled
	}
	// In this order each source is complete before it is copied.
	for _, r := range m.repeats {
		copy(r.to, r.from)
	}
}

// Size returns the number of runs and buffers that m refers to, which is a
// measure of the memory that it takes.
func (m Message) Size() int { return len(m.Runs) + len(m.Bufs) + 2*len(m.repeats) }

// newMessage makes a message of the first of the sorted pieces, and returns
// those that it has no runs left for. It parts them only at a gap.
func newMessage(object int, pieces []piece, maxRuns int) (Message, []piece) {
	m := Message{Object: object}
	for len(pieces) > 0 {
		n, end := touching(pieces)
		if !m.addRange(pieces[0].off, end-pieces[0].off, maxRuns) {
			break
		}
		m.addBufs(pieces[:n])
		pieces = pieces[n:]
	}
	return m, pieces
}

// touching returns how many of the sorted pieces come before the first gap, and
// where the gap begins.
func touching(pieces []piece) (n int, end int64) {
	for end = pieces[0].off; n < len(pieces) && pieces[n].off <= end; n++ {
		end = max(end, pieces[n].end())
	}
	return n, end
}

// addRange reports false if the range would take one run too many.
func (m *Message) addRange(off, length int64, maxRuns int) bool {
	if len(m.Runs) > 0 {
		r := &m.Runs[len(m.Runs)-1]
		stride := off - (r.end() - r.Length)
		if r.Length == length && (r.Count == 1 || r.Stride == stride) {
			r.Stride = stride
			r.Count++
			return true
		}
	}
	if len(m.Runs) == maxRuns {
		return false
	}
	m.Runs = append(m.Runs, Run{Offset: off, Length: length, Count: 1})
	return true
}

// addBufs adds the memory of sorted pieces that have no gap between them.
func (m *Message) addBufs(pieces []piece) {
	furthest := piece{off: pieces[0].off}
	for _, p := range pieces {
		shared := min(int(furthest.end()-p.off), len(p.buf))
		if shared > 0 {
			m.repeats = append(m.repeats, repeat{to: p.buf[:shared], from: furthest.buf[p.off-furthest.off:]})
		}
		if shared < len(p.buf) {
			m.addBuf(p.buf[shared:])
			furthest = p
		}
	}
}

// addBuf joins buffers that follow each other in memory, as each costs the
// kernel more than a few bytes do.
func (m *Message) addBuf(buf []byte) {
	if len(m.Bufs) > 0 {
		last := &m.Bufs[len(m.Bufs)-1]
		if room := (*last)[len(*last):cap(*last)]; len(room) >= len(buf) && &room[0] == &buf[0] {
			*last = (*last)[:len(*last)+len(buf)]
			return
		}
	}
	m.Bufs = append(m.Bufs, buf)
}
