package split_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/striping"
)

const modelSize = 60_000

func mapOf(t *testing.T, l layout.Layout, servers int) striping.Map {
	t.Helper()
	l, err := l.Resolve(servers)
	expect.NoError(t, err)
	m, err := striping.New(l)
	expect.NoError(t, err)
	return m
}

func randomBytes(r *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(1 + r.IntN(255))
	}
	return b
}

// randomSegments mixes strided, touching, overlapping and empty segments, whose
// buffers follow each other in memory.
func randomSegments(r *rand.Rand) []split.Segment {
	var segments []split.Segment
	memory := randomBytes(r, modelSize)
	for range r.IntN(12) {
		off, length := r.IntN(modelSize), r.IntN(1<<r.IntN(15))
		stride := []int{length, length / 2, length + r.IntN(300)}[r.IntN(3)]
		for n := 1 + r.IntN(20); n > 0 && off+length <= modelSize && length <= len(memory); n-- {
			segments = append(segments, split.Segment{Offset: int64(off), Buf: memory[:length]})
			off, memory = off+stride, memory[length:]
		}
	}
	if r.IntN(2) == 0 {
		r.Shuffle(len(segments), func(i, j int) { segments[i], segments[j] = segments[j], segments[i] })
	}
	return segments
}

func randomLimits(r *rand.Rand) split.Limits {
	return split.Limits{Bytes: 16 << r.IntN(14), Runs: 1 << r.IntN(8), Pieces: 1 << r.IntN(12)}
}

// offsets checks a message's form, and returns the offset of each payload byte.
func offsets(t *testing.T, m split.Message, limits split.Limits) []int64 {
	t.Helper()
	var all []int64
	pieces := 0
	for _, run := range m.Runs {
		if run.Length < 1 || run.Count < 1 {
			t.Fatalf("empty run in %v", m.Runs)
		}
		for i := range run.Count {
			off := run.Offset + i*run.Stride
			if len(all) > 0 && off <= all[len(all)-1]+1 {
				t.Fatalf("pieces touch or are out of order in %v", m.Runs)
			}
			for j := range run.Length {
				all = append(all, off+j)
			}
			pieces++
		}
	}
	if len(all) > limits.Bytes || len(m.Runs) > limits.Runs || pieces > limits.Pieces {
		t.Fatalf("%d bytes in %d runs and %d pieces exceed %v", len(all), len(m.Runs), pieces, limits)
	}
	if n := len(bytes.Join(m.Bufs, nil)); n != len(all) {
		t.Fatalf("runs of %d bytes have buffers of %d", len(all), n)
	}
	if start, end := m.Span(); start != all[0] || end != all[len(all)-1]+1 {
		t.Fatalf("%v spans %d to %d", m.Runs, start, end)
	}
	return all
}

func TestWriteAgainstModel(t *testing.T) {
	r := gen.Rand(t)
	for turn := range 160 {
		l := gen.Layout(r, turn, 7)
		m := mapOf(t, l, 7)
		segments, limits := randomSegments(r), randomLimits(r)
		want := make([]byte, modelSize)
		for _, s := range segments {
			copy(want[s.Offset:], s.Buf)
		}

		objects := make([][modelSize]byte, m.Objects())
		err := split.Write(m, slices.Values(segments), limits, func(message split.Message) error {
			payload := bytes.Join(message.Bufs, nil)
			for i, off := range offsets(t, message, limits) {
				objects[message.Object][off] = payload[i]
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		for off := range int64(modelSize) {
			if object, objectOff, _ := m.Locate(off); objects[object][objectOff] != want[off] {
				t.Fatalf("%v, %v: wrong byte at %d", l, limits, off)
			}
		}
	}
}

func TestReadAgainstModel(t *testing.T) {
	r := gen.Rand(t)
	for turn := range 160 {
		l := gen.Layout(r, turn, 7)
		m := mapOf(t, l, 7)
		segments, limits := randomSegments(r), randomLimits(r)
		file := make([]byte, modelSize)
		size := copy(file, randomBytes(r, r.IntN(modelSize)))
		objects := make([][]byte, m.Objects())
		for off := range int64(size) {
			object, _, _ := m.Locate(off)
			objects[object] = append(objects[object], file[off])
		}

		err := split.Read(m, slices.Values(segments), limits, func(message split.Message) error {
			object := objects[message.Object]
			var reply bytes.Buffer
			for _, off := range offsets(t, message, limits) {
				if off < int64(len(object)) {
					reply.WriteByte(object[off])
				}
			}
			n := reply.Len()
			if got := message.Below(int64(len(object))); got != n {
				t.Fatalf("%v has %d bytes below %d, not %d", message.Runs, n, len(object), got)
			}
			for _, buf := range message.Bufs {
				copy(buf, reply.Next(len(buf)))
			}
			message.Finish(n)
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		for _, s := range segments {
			if !bytes.Equal(s.Buf, file[s.Offset:][:len(s.Buf)]) {
				t.Fatalf("%v, %v: wrong bytes in the segment at %d", l, limits, s.Offset)
			}
		}
	}
}

// Each segment's bytes carry its number, so a message shows whose pieces it has.
func TestPieceOfAUnitStaysInOneMessage(t *testing.T) {
	r := gen.Rand(t)
	for turn := range 160 {
		l := gen.Layout(r, turn, 7)
		m := mapOf(t, l, 7)
		segments, limits := randomSegments(r), randomLimits(r)
		for i, s := range segments {
			copy(s.Buf, bytes.Repeat([]byte{byte(i)}, len(s.Buf)))
			limits.Bytes = max(limits.Bytes, len(s.Buf))
		}
		type piece struct {
			segment byte
			unitEnd int64
		}
		carrier, messages := map[piece]int{}, 0
		err := split.Write(m, slices.Values(segments), limits, func(message split.Message) error {
			messages++
			payload := bytes.Join(message.Bufs, nil)
			for i, objectOff := range offsets(t, message, limits) {
				off := m.FileSize(message.Object, objectOff+1) - 1
				_, _, rest := m.Locate(off)
				p := piece{payload[i], off + rest}
				if other := carrier[p]; other != 0 && other != messages {
					t.Fatalf("%v, %v: %v is in messages %d and %d", l, limits, p, other, messages)
				}
				carrier[p] = messages
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}
