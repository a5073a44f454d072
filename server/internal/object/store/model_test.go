package store

import (
	"errors"
	stdflag "flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

var (
	firstSeed = stdflag.Uint64("seed", 1, "the seed of the first random history")
	histories = stdflag.Uint64("histories", 12, "the number of random histories")
)

// arena is how many bytes of an object a history plays in.
const arena = 10 * blockSize

// outcomes is a set of what reading one byte may give: values, and these.
type outcomes uint64

const (
	values           = 60
	absent  outcomes = 1 << values
	failure outcomes = 2 << values
	zero    outcomes = 1
)

// cell is the model of one byte.
type cell struct {
	// now is what it may read as, and afterCut what it may after a power cut.
	now, afterCut outcomes
}

// model is an object as its clients may expect to find it. The arena starts at
// base, and all before that is a hole.
type model struct {
	ref   *wire.Object
	base  int64
	cells [arena]cell
	// holes has the blocks that were holes at some time since the last sync.
	holes [arena / blockSize]bool
	// written has the blocks that were written or punched since the last sync.
	written [arena / blockSize]bool
}

type history struct {
	*rig
	rand   *rand.Rand
	models []*model
	faulty bool
}

func (m *model) reset(ino uint64) {
	*m = model{ref: ref(ino), base: m.base}
	for i := range m.cells {
		m.cells[i] = cell{absent, absent}
	}
	m.noteHoles()
}

func (m *model) noteHoles() {
	for b := range m.holes {
		m.holes[b] = m.holes[b] || !slices.ContainsFunc(m.cells[b*blockSize:][:blockSize], func(c cell) bool {
			return c.now&(zero|absent|failure) == 0
		})
		// A block that was a hole may be known to have missed a write.
		if m.holes[b] && m.written[b] {
			for i := range blockSize {
				m.cells[b*blockSize+i].afterCut |= failure
			}
		}
	}
}

// set records a change to a byte, which may not have happened unless it is sure.
func (m *model) set(i int64, to outcomes, sure bool) {
	c := &m.cells[i]
	if sure {
		c.now = 0
	}
	c.now |= to
	c.afterCut |= to
}

// grow records that the object now reaches to n. Bytes past the synced length
// may be lost, unless they are a gap in a file that is known to be sparse.
func (m *model) grow(n int64, sure bool) {
	for i := range n {
		if c := &m.cells[i]; c.now&absent != 0 {
			c.now |= zero
			if !sure || m.base+i >= m.ref.Size || m.base+i < m.ref.End || m.written[i/blockSize] {
				c.afterCut |= failure
			}
			if sure {
				c.now &^= absent
			}
		}
	}
}

func (m *model) wrote(runs []*wire.Run, payload []byte, sure bool) {
	for first := range span.Pieces(runs) {
		// The gap before a write may be taken for a sparse file's, whatever follows into it.
		for i := range first.Lo - m.base {
			if c := &m.cells[i]; c.now&absent != 0 && !first.Empty() {
				c.afterCut |= zero
			}
		}
		if !first.Empty() {
			break
		}
	}
	var reach int64
	for s := range span.Pieces(runs) {
		for off := s.Lo - m.base; off < s.Hi-m.base; off++ {
			if m.cells[off].now&absent != 0 {
				m.cells[off].afterCut |= failure
			}
			m.set(off, 1<<payload[0], sure)
			payload, m.written[off/blockSize], reach = payload[1:], true, max(reach, off+1)
		}
	}
	m.grow(reach, sure)
	m.noteHoles()
	if sure {
		m.ref.End = max(m.ref.End, m.base+reach)
	}
}

// maySync records that a sync the model knows nothing of may have come now.
func (m *model) maySync() {
	for i := range m.cells {
		c := &m.cells[i]
		c.afterCut |= c.now
		// The object may come out of a power cut with its share of the size.
		if off := m.base + int64(i); c.now&absent != 0 && m.ref.End <= off && off < m.ref.Size {
			c.afterCut |= zero
			if m.written[i/blockSize] {
				c.afterCut |= failure
			}
		}
	}
}

func (m *model) didSync() {
	for i := range m.cells {
		m.cells[i].afterCut = m.cells[i].now
	}
	clear(m.holes[:])
	clear(m.written[:])
	m.noteHoles()
}

func (h *history) randomSpan() span.Span {
	point := func() int64 {
		if h.rand.IntN(3) == 0 {
			return h.rand.Int64N(arena/blockSize+1) * blockSize
		}
		return h.rand.Int64N(arena + 1)
	}
	a, b := point(), point()
	return span.Of(min(a, b), max(a, b))
}

func (h *history) runs(m *model) (runs []*wire.Run, size int) {
	for range 1 + h.rand.IntN(3)/2*h.rand.IntN(4) {
		s := h.randomSpan()
		r := &wire.Run{Offset: m.base + s.Lo, Length: s.Len(), Count: 1}
		switch h.rand.IntN(4) {
		case 0:
			r.Count = 1 + h.rand.Int64N(30)
			r.Stride = s.Len() / r.Count
			r.Length = h.rand.Int64N(r.Stride + 1)
		case 1:
			r.Length = min(r.Length, h.rand.Int64N(600))
		case 2:
			r.Offset = max(m.base, m.ref.End)
			r.Length = min(h.rand.Int64N(3000), m.base+arena-r.Offset)
		}
		runs, size = append(runs, r), size+int(r.Length*r.Count)
	}
	return runs, size
}

// sure reports whether a request succeeded. It may fail only during a fault.
func (h *history) sure(err error) bool {
	h.t.Helper()
	if err != nil && !h.faulty {
		h.t.Fatal(err)
	}
	return err == nil
}

func (h *history) step() {
	m := h.models[h.rand.IntN(len(h.models))]
	r := Request{Object: m.ref}
	switch op := h.rand.IntN(20); {
	case op < 10:
		runs, size := h.runs(m)
		payload := make([]byte, size)
		for i := range payload {
			payload[i] = byte(1 + h.rand.IntN(values-1))
		}
		_, err := h.Write(r, runs, payload)
		m.wrote(runs, payload, h.sure(err))
	case op < 13:
		if err := h.Sync(r.Object); h.sure(err) {
			m.didSync()
		}
	case op < 14:
		h.syncer.SyncDirty()
		if size := m.base + h.randomSpan().Hi; h.rand.IntN(2) == 0 {
			m.ref.Size = max(m.ref.Size, size)
		}
	case op < 16:
		s := h.randomSpan()
		_, err := h.Space(r, m.base+s.Lo, s.Len(), true, op == 15)
		sure := h.sure(err)
		for i := s.Lo; i < s.Hi; i++ {
			if m.base+i < m.ref.End {
				m.set(i, zero, sure)
			} else if c := m.cells[i].now; c != absent {
				m.set(i, zero|c&absent, sure)
			}
		}
		// A sync that overlaps a punch can make it look like a write to a hole.
		for b := s.Lo / blockSize; b*blockSize < s.Hi; b++ {
			m.written[b] = true
		}
		m.noteHoles()
	case op < 18:
		size := h.randomSpan().Hi
		truncate(m.ref, m.base+size)
		// The cut is certain: every later request carries it.
		for i := size; i < arena; i++ {
			m.cells[i] = cell{absent, absent}
		}
		m.noteHoles()
		if op == 17 && h.sure(h.Advance([]*wire.Object{m.ref})[0]) {
			m.ref.Cuts = nil
			m.didSync()
		}
	case op < 19:
		if !h.faulty {
			h.checkRuns(m)
		}
	case h.rand.IntN(3) == 0:
		if h.rand.IntN(2) == 0 {
			h.sure(h.Delete([]*wire.Object{m.ref})[0])
		} else {
			h.sure(h.Quarantine().Add(m.ref))
		}
		m.reset(m.ref.Ino + uint64(len(h.models)))
	}
	m.maySync()
}

func (h *history) checkRuns(m *model) {
	runs, size := h.runs(m)
	out := make([]byte, size)
	n, state, err := h.Read(Request{Object: m.ref}, runs, out)
	out = out[:n]
	var possible outcomes
	for s := range span.Pieces(runs) {
		for off := s.Lo; off < s.Hi; off++ {
			c, got := m.cells[off-m.base], absent
			if possible |= c.now; err != nil {
				continue
			}
			if off < state.Length {
				got, out = 1<<out[0], out[1:]
			}
			if c.now&got == 0 {
				h.t.Fatalf("inode %d, byte %d: read %b, want one of %b", m.ref.Ino, off-m.base, got, c.now)
			}
		}
	}
	if (err != nil && possible&failure == 0) || (err == nil && len(out) > 0) {
		h.t.Fatalf("reading %v: error %v, %d bytes too many", runs, err, len(out))
	}
}

// observe reads s, holds each byte to the model, and then narrows the model to it.
func (h *history) observe(m *model, s span.Span) {
	got, err := h.read(m.ref, m.base+s.Lo, int(s.Len()))
	if err != nil && !errors.Is(err, syscall.EIO) {
		h.t.Fatal(err)
	}
	if err != nil && s.Len() > 1 && !h.allLost(m, s) {
		h.observe(m, span.Of(s.Lo, s.Lo+s.Len()/2))
		h.observe(m, span.Of(s.Lo+s.Len()/2, s.Hi))
		return
	}
	for i := s.Lo; i < s.Hi; i++ {
		seen := failure
		if err == nil {
			if seen = absent; i-s.Lo < int64(len(got)) {
				seen = 1 << got[i-s.Lo]
			}
		}
		want := m.cells[i].now
		if m.base+i < m.ref.End && want&absent != 0 {
			want = want&^absent | failure
		}
		if want&seen == 0 {
			h.t.Fatalf("inode %d, byte %d: read %b (%v), want one of %b", m.ref.Ino, i, seen, err, want)
		}
		m.cells[i].now = seen
	}
}

// allLost spares observe a read of each byte of a range that the store lists as lost.
func (h *history) allLost(m *model, s span.Span) bool {
	o := h.lock(format.KeyOf(m.ref))
	defer o.unlock()
	return o.lost.Missing(o.Length, m.ref.End).Contains(span.Of(m.base+s.Lo, m.base+s.Hi))
}

func (h *history) observeAll() {
	for _, m := range h.models {
		h.observe(m, span.Of(0, arena))
		m.maySync()
		m.noteHoles()
	}
}

// fault runs a few steps during which the disk fills up or the process dies.
func (h *history) fault() {
	h.faulty = true
	defer func() { h.faulty = false }()
	full := h.rand.IntN(4) == 0
	if full {
		h.memory.FillIn(h.rand.IntN(8))
	} else {
		h.memory.DieIn(h.rand.IntN(20))
	}
	for range 3 {
		h.step()
	}
	if full {
		h.memory.FillIn(-1)
		must(h.t, h.Err())
		return
	}
	for {
		h.die()
		if h.rand.IntN(2) == 0 {
			h.memory.PowerCut(h.rand.Float64() * 1.2)
			h.boots++
			for _, m := range h.models {
				for i := range m.cells {
					m.cells[i].now = m.cells[i].afterCut
				}
				m.noteHoles()
			}
		}
		if h.rand.IntN(2) == 0 {
			must(h.t, h.open())
			return
		}
		// Die again, while recovering.
		h.memory.DieIn(h.rand.IntN(25))
		if h.open() == nil {
			for _, m := range h.models {
				_, _ = h.read(m.ref, m.base, arena)
			}
		}
	}
}

func play(r *rig, seed uint64) {
	h := &history{rig: r, rand: rand.New(rand.NewPCG(seed, 1))}
	// The arenas lie at the start, across two pages, and across two zones.
	for i, base := range []int64{0, pageSize - arena/2, zoneSize - arena/2} {
		m := &model{base: base}
		m.reset(uint64(i))
		h.models = append(h.models, m)
	}
	for range 25 {
		for range h.rand.IntN(8) {
			h.step()
		}
		if r.memory != nil {
			h.fault()
		} else if h.rand.IntN(5) == 0 {
			r.reopen()
		}
		if h.rand.IntN(3) > 0 {
			h.observeAll()
		}
	}
	h.observeAll()
}

func TestHistoriesWithFaults(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { play(onMemory(t, seed, 2+int(seed%2)*100), seed) })
	}
}

func TestHistoriesOnARealDisk(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+4; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { play(onDisk(t, 2+int(seed%2)*100), seed) })
	}
}
