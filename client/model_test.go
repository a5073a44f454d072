package client_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/gen"
)

// A move pairs a byte of the file with a byte of a buffer.
type move struct{ file, mem int64 }

// A step is a transfer, and the moves that it stands for.
type step struct {
	what        string
	buf         []byte
	moves       []move
	read, write func(*client.File) (int, error)
}

const (
	// modelSpan is the part of a file where steps start, and modelLimit bounds it.
	modelSpan  = 80 << 10
	modelLimit = 2 << 20
)

// Two clients take turns at random steps on files of random layouts, and must
// agree with one slice of bytes.
func TestTransfersMatchAModel(t *testing.T) {
	t.Parallel()
	r := gen.Rand(t)
	a, b := twoClients(t)
	for i := range 30 {
		name, l := fmt.Sprint("file", i), gen.Layout(r, i, 4)
		files := []*client.File{open(t, a, name, create, client.WithLayout(l)), open(t, b, name, create)}
		users := 1 + r.IntN(2)
		var model []byte
		for range 30 {
			f := files[r.IntN(users)]
			s := []func(*testing.T, *rand.Rand) step{contiguousStep, listStep, requestStep}[r.IntN(3)](t, r)
			var err error
			switch choice := r.IntN(10); {
			case choice == 0:
				size := r.IntN(modelSpan)
				err, model = f.Truncate(int64(size)), resize(model, size)
			case choice < 5:
				model, err = s.checkWrite(f, model)
			default:
				err = s.checkRead(f, model)
			}
			if err != nil {
				t.Fatalf("%s, %v, %s: %v", name, l, s.what, err)
			}
		}
		check(t, errors.Join(files[0].Close(), files[1].Close()))
		wantContent(t, b, name, model)
	}
}

func resize(model []byte, size int) []byte {
	return append(model, make([]byte, max(0, size-len(model)))...)[:size]
}

func (s step) checkWrite(f *client.File, model []byte) ([]byte, error) {
	for _, m := range s.moves {
		model = resize(model, max(len(model), int(m.file)+1))
		model[m.file] = s.buf[m.mem]
	}
	before := bytes.Clone(s.buf)
	if n, err := s.write(f); err != nil || n != len(s.moves) {
		return nil, fmt.Errorf("wrote %d of %d: %w", n, len(s.moves), err)
	}
	if !bytes.Equal(s.buf, before) {
		return nil, errors.New("a write changed its buffer")
	}
	return model, nil
}

func (s step) checkRead(f *client.File, model []byte) error {
	want, count, filled := bytes.Clone(s.buf), 0, make([]bool, len(s.buf))
	for _, m := range s.moves {
		if m.file < int64(len(model)) {
			if filled[m.mem] {
				return nil // the buffers of a read must not overlap
			}
			want[m.mem], filled[m.mem] = model[m.file], true
			count++
		}
	}
	n, err := s.read(f)
	if short := count < len(s.moves); n != count || short != errors.Is(err, io.EOF) || !short && err != nil {
		return fmt.Errorf("read %d, want %d of %d: %w", n, count, len(s.moves), err)
	}
	if end, ok := errors.AsType[*client.EOFError](err); ok && end.Size != int64(len(model)) {
		return fmt.Errorf("the file has %d bytes: %w", len(model), err)
	}
	for i := range want {
		if s.buf[i] != want[i] {
			return fmt.Errorf("byte %d of the buffer is %d, want %d", i, s.buf[i], want[i])
		}
	}
	return nil
}

func contiguousStep(_ *testing.T, r *rand.Rand) (s step) {
	off := r.Int64N(modelSpan >> r.IntN(10))
	s.buf = randomBytes(r, r.IntN(20000>>r.IntN(10)))
	for i := range int64(len(s.buf)) {
		s.moves = append(s.moves, move{off + i, i})
	}
	s.what = fmt.Sprintf("%d bytes at %d", len(s.buf), off)
	s.read = func(f *client.File) (int, error) { return f.ReadAt(s.buf, off) }
	s.write = func(f *client.File) (int, error) { return f.WriteAt(s.buf, off) }
	return s
}

func listStep(t *testing.T, r *rand.Rand) (s step) {
	s.buf = randomBytes(r, r.IntN(30000>>r.IntN(8)))
	var segments []client.Segment
	span, off := int64(modelSpan)>>r.IntN(8), int64(0)
	for mem := 0; mem < len(s.buf); mem += r.IntN(2) {
		if r.IntN(2) == 0 { // else it touches the last
			off = r.Int64N(span)
		}
		n := min(r.IntN(6000>>r.IntN(12)), len(s.buf)-mem)
		segments = append(segments, client.Segment{Offset: off, Buf: s.buf[mem : mem+n]})
		for range n {
			s.moves = append(s.moves, move{off, int64(mem)})
			off, mem = off+1, mem+1
		}
	}
	s.what = fmt.Sprintf("a list of %d", len(segments))
	s.read = func(f *client.File) (int, error) { return f.ReadList(t.Context(), segments) }
	s.write = func(f *client.File) (int, error) { return f.WriteList(t.Context(), segments) }
	if r.IntN(3) == 0 {
		s.read = func(f *client.File) (int, error) { return f.StartReadList(t.Context(), segments).Wait() }
		s.write = func(f *client.File) (int, error) { return f.StartWriteList(t.Context(), segments).Wait() }
	}
	return s
}

func requestStep(t *testing.T, r *rand.Rand) (s step) {
	file, mem := randomShape(r, r.IntN(4)), randomShape(r, r.IntN(4))
	req := client.Request{File: file.Type, Disp: r.Int64N(modelSpan >> r.IntN(16)), Offset: r.Int64N(3 * file.Size()), Mem: mem.Type}
	_, size := mem.TrueBounds()
	if r.IntN(3) == 0 {
		size = r.Int64N(4 * file.Size())
		req.Mem, mem.bytes = noType, nil
		for i := range size {
			mem.bytes = append(mem.bytes, i)
		}
	}
	for i, at := range mem.bytes {
		s.moves = append(s.moves, move{req.Disp + file.at(req.Offset+int64(i)), at})
		if s.moves[i].file > modelLimit || size > modelLimit {
			return requestStep(t, r)
		}
	}
	s.buf = randomBytes(r, int(size))
	req.Buf, s.what = s.buf, fmt.Sprintf("a request of %d bytes", len(s.moves))
	s.read = func(f *client.File) (int, error) { return f.ReadRequest(t.Context(), req) }
	s.write = func(f *client.File) (int, error) { return f.WriteRequest(t.Context(), req) }
	if r.IntN(3) == 0 {
		s.read = func(f *client.File) (int, error) { return f.StartReadRequest(t.Context(), req).Wait() }
		s.write = func(f *client.File) (int, error) { return f.StartWriteRequest(t.Context(), req).Wait() }
	}
	return s
}
