package collective_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/pfs/pfs/client/collective"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout/datatype"
)

// A pattern is a datatype and its model: where each of its bytes lies.
type pattern struct {
	datatype.Type
	places []int64
	extent int64
}

func (p pattern) place(i int) int64 {
	return int64(i/len(p.places))*p.extent + p.places[i%len(p.places)]
}

// randomPattern returns a rising pattern that holds whole elements.
func randomPattern(rng *rand.Rand, elem, depth int) pattern {
	var p pattern
	if depth == 0 {
		n := elem * (1 + rng.IntN(1<<rng.IntN(10)))
		for i := range int64(n) {
			p.places = append(p.places, i)
		}
		p.Type, p.extent = must(datatype.Contiguous(n, datatype.Byte)), int64(n)
		return p
	}
	inner := randomPattern(rng, elem, depth-1)
	gap := func() int64 { return rng.Int64N(1 << rng.IntN(10)) }
	count, stride, regular := 1+rng.IntN(4), inner.extent+gap(), rng.IntN(2) == 0
	var (
		disps []int64
		ones  []int
	)
	for range count {
		if !regular {
			p.extent += gap()
		}
		disps, ones = append(disps, p.extent), append(ones, 1)
		for _, at := range inner.places {
			p.places = append(p.places, p.extent+at)
		}
		p.extent += stride
	}
	t := must(datatype.HIndexed(ones, disps, inner.Type))
	if regular {
		t = must(datatype.HVector(count, 1, stride, inner.Type))
	}
	p.Type = must(datatype.Resized(0, p.extent, t))
	return p
}

// A share is what one rank transfers in a step.
type share struct {
	disp, off     int64
	elem, mem     datatype.Type
	file          pattern
	buf           []byte
	inFile, inBuf []int64 // of each byte
}

func randomShare(rng *rand.Rand, disp int64) share {
	elem := 1 << rng.IntN(3)
	s := share{disp: disp + rng.Int64N(3000), off: rng.Int64N(50), file: randomPattern(rng, elem, rng.IntN(3))}
	s.elem = must(datatype.Contiguous(elem, datatype.Byte))
	size := elem * rng.IntN(3000) * min(rng.IntN(6), 1)
	for size > 0 && s.file.place(int(s.off)*elem+size) > 60000 {
		size = size / elem / 2 * elem
	}
	length, stride := size, int64(elem)
	if rng.IntN(2) == 0 && size > 0 {
		// Elements with gaps between them, in one direction or the other.
		stride = int64(elem+rng.IntN(3)) * int64(1-2*rng.IntN(2))
		length = size / elem * int(max(stride, -stride))
	}
	first := max(-stride*int64(size/elem-1), 0) * min(int64(size), 1)
	if stride != int64(elem) {
		vector := must(datatype.HVector(size/elem, 1, stride, s.elem))
		s.mem = must(datatype.Struct(datatype.Field{Offset: first, Count: 1, Type: vector}))
	}
	for range length {
		s.buf = append(s.buf, byte(1+rng.IntN(255)))
	}
	for i := range size {
		s.inFile = append(s.inFile, s.disp+s.file.place(int(s.off)*elem+i))
		s.inBuf = append(s.inBuf, first+int64(i/elem)*stride+int64(i%elem))
	}
	return s
}

// A model is the content of a file.
type model []byte

func (m *model) extend(size int64) {
	*m = append(*m, make([]byte, max(size-int64(len(*m)), 0))...)
}

func (m *model) write(s share) {
	for i, at := range s.inFile {
		m.extend(at + 1)
		(*m)[at] = s.buf[s.inBuf[i]]
	}
}

func (m *model) read(s share) []byte {
	want := bytes.Clone(s.buf)
	for i, at := range s.inFile {
		if want[s.inBuf[i]] = 0; at < int64(len(*m)) {
			want[s.inBuf[i]] = (*m)[at]
		}
	}
	return want
}

// Every rank draws the same numbers, and so keeps the same model of what all do.
func TestRanksMatchTheModel(t *testing.T) {
	seed, trials := gen.Seed(t), uint64(24)
	if underMPI || testing.Short() {
		trials = 5
	}
	for trial := range trials {
		runOn(t, 1+int(trial%6), func(r *rank) {
			rng := rand.New(rand.NewPCG(seed, trial))
			f := r.create(gen.Layout(rng, rng.IntN(4), 4))
			var m model
			for step := range 8 {
				m.step(t, fmt.Sprintf("trial %d, step %d, rank %d", trial, step, r.Rank()), r, f, rng)
			}
			check(t, f.Close(r.ctx))
			wantBytes(t, fmt.Sprint("the file of trial ", trial), r.content(), m)
		})
	}
}

func (m *model) step(t *testing.T, what string, r *rank, f *collective.File, rng *rand.Rand) {
	apart := int64(rng.IntN(4) / 3 * 64000) // so that the ranks don't interleave
	shares := make([]share, r.Size())
	for i := range shares {
		shares[i] = randomShare(rng, int64(i)*apart)
	}
	mine := shares[r.Rank()]
	f.SetBudget(4096 << rng.IntN(8))
	check(t, f.SetView(r.ctx, mine.disp, mine.elem, mine.file.Type))

	switch action := rng.IntN(12); action {
	case 0, 1, 2, 3, 4:
		check(t, f.WriteAtAll(r.ctx, mine.buf, mine.mem, mine.off))
		for _, s := range shares {
			m.write(s)
		}
	case 5, 6, 7, 8:
		read, want := f.ReadAtAll, m.read(mine)
		if action == 8 {
			read = f.ReadAt
		}
		check(t, read(r.ctx, mine.buf, mine.mem, mine.off))
		wantBytes(t, what, mine.buf, want)
	case 9:
		writer := rng.IntN(r.Size())
		if writer == r.Rank() {
			check(t, f.WriteAt(r.ctx, mine.buf, mine.mem, mine.off))
		}
		m.write(shares[writer])
	case 10:
		p, off := shares[0].buf, shares[0].disp
		check(t, f.WriteOnce(r.ctx, p, off))
		if len(p) > 0 {
			m.extend(off + int64(len(p)))
			copy((*m)[off:], p)
		}
	case 11:
		f.SetAllocated(mine.disp * 5)
		check(t, f.Flush(r.ctx))
		for _, s := range shares {
			m.extend(s.disp * 5)
		}
		if f.Size() != int64(len(*m)) {
			t.Errorf("%s: the size is %d, want %d", what, f.Size(), len(*m))
		}
	}
}
