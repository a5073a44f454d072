package objects_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/layout"
)

const modelSize = 200_000

func randomSegments(r *rand.Rand) []split.Segment {
	segments := make([]split.Segment, r.IntN(8))
	for i := range segments {
		off := r.IntN(modelSize)
		segments[i] = split.Segment{Offset: int64(off), Buf: randomBytes(r, min(r.IntN(1<<r.IntN(17)), modelSize-off))}
	}
	return segments
}

// A model is a file's bytes, kept beside the file.
type model struct {
	*fixture
	r    *rand.Rand
	f    objects.File
	data [modelSize]byte
	size int64
}

func (m *model) write() {
	segments := randomSegments(m.r)
	m.must(m.Write(m.t.Context(), m.f, slices.Values(segments), 0))
	for _, s := range segments {
		if copy(m.data[s.Offset:], s.Buf) > 0 {
			m.size = max(m.size, s.Offset+int64(len(s.Buf)))
		}
	}
}

func (m *model) punch() {
	off := m.r.Int64N(modelSize)
	length := m.r.Int64N(modelSize - off)
	m.must(m.Space(m.t.Context(), m.f, objects.Space{Offset: off, Length: length, Punch: true}))
	clear(m.data[off:][:length])
}

func (m *model) read() {
	segments, size := randomSegments(m.r), m.r.Int64N(modelSize)
	var want [][]byte
	for _, s := range segments {
		buf := slices.Clone(s.Buf)
		copy(buf, m.data[min(s.Offset, size):size])
		want = append(want, buf)
	}
	m.must(m.Read(m.t.Context(), m.f, slices.Values(segments), size))
	for i, s := range segments {
		if !bytes.Equal(s.Buf, want[i]) {
			m.t.Fatalf("wrong bytes in %d at %d, with size %d", len(s.Buf), s.Offset, size)
		}
	}
}

func (m *model) seek() {
	off, size, hole := m.r.Int64N(modelSize), m.r.Int64N(modelSize), m.r.IntN(2) == 0
	want := min(off, size)
	for want < size && (m.data[want] == 0) != hole {
		want++
	}
	if got, err := m.Seek(m.t.Context(), m.f, off, size, hole); err != nil || got != want {
		m.t.Fatalf("Seek(%d, %d, %v) = %d, %v; want %d", off, size, hole, got, err, want)
	}
}

func (m *model) stat() {
	var size int64
	for _, s := range m.must(m.Stat(m.t.Context(), m.f)) {
		size = max(size, m.f.Map.FileSize(s.Index, s.Length))
	}
	if size != m.size {
		m.t.Fatalf("the objects give size %d, want %d", size, m.size)
	}
}

func TestAgainstModel(t *testing.T) {
	for _, l := range []layout.Layout{
		{StripeSize: 4096},
		{Distribution: layout.Basic},
		{StripeSize: 8192, Bands: 2, BandStripes: 3},
		{Strips: []layout.Strip{{Object: 1, Size: 7}, {Object: 0, Size: 3000}, {Object: 2, Size: 1}, {Object: 1, Size: 600}}},
	} {
		t.Run(l.String(), func(t *testing.T) {
			x := newFixture(t, 5, patience)
			m := &model{fixture: x, r: seeded(t), f: x.file(l)}
			steps := []func(){m.write, m.write, m.read, m.read, m.punch, m.seek, m.stat}
			for range 300 {
				steps[m.r.IntN(len(steps))]()
			}
		})
	}
}
