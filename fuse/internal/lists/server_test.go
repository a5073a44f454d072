package lists

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

// A fakeFile has size bytes, all 'f', and checks the lists that it gets.
type fakeFile struct {
	t       testing.TB
	size    int64
	refusal error
	failure error // of reads
	written []byte
	// gate, if it is not nil, holds reads until it is closed.
	gate chan struct{}
}

func (f *fakeFile) Permit(Op) error { return f.refusal }

func (f *fakeFile) each(list engine.List, visit func(offset int64, buf []byte)) {
	pieces := 0
	for s := range list.Segments {
		if pieces++; pieces > maxPieces || list.Start < 0 || s.Offset < list.Start || len(s.Buf) == 0 || s.Offset > list.End-int64(len(s.Buf)) {
			f.t.Fatalf("piece %d has %d bytes at %d, in a list from %d to %d", pieces, len(s.Buf), s.Offset, list.Start, list.End)
		}
		visit(s.Offset, s.Buf)
	}
}

func (f *fakeFile) ReadList(ctx context.Context, list engine.List) (int64, error) {
	if f.gate != nil {
		select {
		case <-f.gate:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	if f.failure != nil {
		return 0, f.failure
	}
	f.each(list, func(offset int64, buf []byte) {
		for i := range max(0, min(int64(len(buf)), f.size-offset)) {
			buf[i] = 'f'
		}
	})
	return f.size, nil
}

func (f *fakeFile) WriteList(_ context.Context, list engine.List) error {
	f.each(list, func(_ int64, buf []byte) { f.written = append(f.written, buf...) })
	return nil
}

// A caller is libpfs, on one descriptor.
type caller struct {
	*Server
	from Origin
	file *fakeFile
}

func newCaller(t testing.TB, budget int64) caller {
	errno := func(err error) syscall.Errno { return syscall.Errno(wire.CodeOf(err)) }
	return caller{NewServer(budget, NewNodeName(), errno), Origin{Handle: 1, UID: 7}, &fakeFile{t: t, size: 1000}}
}

func frameOf(h header, runs ...run) []byte {
	h.Version, h.RunCount = version, uint16(len(runs))
	frame, _ := binary.Append(nil, binary.NativeEndian, h)
	for _, r := range runs {
		frame, _ = binary.Append(frame, binary.NativeEndian, []int64{r.offset, r.stride})
		frame, _ = binary.Append(frame, binary.NativeEndian, []uint32{uint32(r.length), uint32(r.count)})
	}
	return append(frame, make([]byte, FrameSize-len(frame))...)
}

func (c caller) sendFrame(ctx context.Context, frame []byte) (answer header) {
	reply := [FrameSize]byte(bytes.Repeat([]byte{'s'}, FrameSize))
	c.Serve(ctx, c.from, c.file, frame, &reply)
	if _, err := binary.Decode(reply[:], binary.NativeEndian, &answer); err != nil || answer.Mark != replyMark || string(bytes.TrimRight(reply[headerSize:], "\x00")) != c.NodeName() {
		c.file.t.Errorf("the reply %+v lacks the mark, or has old bytes: %v", answer, err)
	}
	return answer
}

func (c caller) send(h header, runs ...run) header {
	return c.sendFrame(context.Background(), frameOf(h, runs...))
}

// soil leaves another file's bytes in the memory that a transfer of this size gets next.
func soil(size int) {
	b := buffer.Get(size)
	copy(b.Bytes, bytes.Repeat([]byte{'s'}, size))
	b.Free()
}

func TestReadGivesOnlyWhatLiesBeforeTheEnd(t *testing.T) {
	c := newCaller(t, maxCost)
	soil(400)
	answer := c.send(header{Op: Read, Flags: flagRun, Bytes: 400, TotalRuns: 1, Pieces: 4}, run{offset: 1470, stride: -500, length: 100, count: 3}, run{length: 100, count: 1})
	expect.Equal(t, "a run too many", answer.Error, uint32(syscall.EINVAL))
	answer = c.send(header{Op: Read, Flags: flagRun, Bytes: 400, TotalRuns: 2, Pieces: 4}, run{offset: 1470, stride: -500, length: 100, count: 3}, run{length: 100, count: 1})
	expect.Equal(t, "the answer", fmt.Sprint(answer.Error, answer.FileSize, answer.Bytes), "0 1000 230")

	dest := make([]byte, 400)
	_, err := c.Pull(answer.Token, c.from.UID+1, dest)
	expect.Error(t, "a pull by another user", err, syscall.ENODATA)
	n, err := c.Pull(answer.Token, c.from.UID, dest)
	expect.NoError(t, err)
	expect.NoError(t, expect.SameBytes(dest[:n], bytes.Repeat([]byte{'f'}, 230)))
	expect.Equal(t, "the memory in use", c.Memory(), 0)
}

func TestWriteNeedsAllItsBytesAndItsOwnDescriptor(t *testing.T) {
	for name, test := range map[string]struct {
		pushed  int
		handle  uint64
		refusal error
		want    syscall.Errno
	}{
		"whole":           {10, 1, nil, 0},
		"a byte short":    {9, 1, nil, syscall.EINVAL},
		"a byte too many": {11, 1, nil, syscall.EAGAIN},
		"another handle":  {10, 2, nil, syscall.EINVAL},
		"no right":        {10, 1, syscall.EBADF, syscall.EBADF},
	} {
		c := newCaller(t, maxCost)
		h := header{Op: Write, Bytes: 10, TotalRuns: 1, Pieces: 2}
		h.Token, h.Flags = c.send(h).Token, flagRun
		err := c.Push(h.Token, c.from.UID, make([]byte, test.pushed))
		expect.Equal(t, name+": the push is refused", err != nil, test.pushed > 10)
		c.from.Handle, c.file.refusal = test.handle, test.refusal
		expect.Equal(t, name, syscall.Errno(c.send(h, run{stride: 9, length: 5, count: 2}).Error), test.want)
		expect.Equal(t, name+": the file is written", len(c.file.written) > 0, test.want == 0)
		c.Release(1)
		expect.Equal(t, name+": the memory in use", c.Memory(), 0)
	}
}

func TestBoundsOfATransfer(t *testing.T) {
	const far = math.MaxInt64
	for _, test := range []struct {
		bytes, totalRuns, pieces uint32
		run                      run
		want                     syscall.Errno
	}{
		{maxBytes, 1, maxPieces, run{0, 64, 64, maxPieces}, 0},
		{maxBytes + 1, 1, 1, run{0, 0, 1, 1}, syscall.E2BIG},
		{1, maxRuns + 1, 1, run{0, 0, 1, 1}, syscall.E2BIG},
		{1, 1, maxPieces + 1, run{0, 0, 1, 1}, syscall.E2BIG},
		{maxPieces + 1, 1, maxPieces, run{0, 0, 1, maxPieces + 1}, syscall.EINVAL},
		{2, 1, 1, run{0, 5, 1, 2}, syscall.EINVAL},
		{2, 1, 2, run{0, far - 1, 1, 2}, 0},
		{2, 1, 2, run{0, far, 1, 2}, syscall.EINVAL},
		{3, 1, 3, run{0, math.MinInt64, 1, 3}, syscall.EINVAL},
		{3, 1, 3, run{6, -3, 1, 3}, 0},
		{3, 1, 3, run{5, -3, 1, 3}, syscall.EINVAL},
		{3, 1, 3, run{0, 1, 1, 2}, syscall.EINVAL},
	} {
		answer := newCaller(t, maxCost).send(header{Op: Read, Flags: flagRun, Bytes: test.bytes, TotalRuns: test.totalRuns, Pieces: test.pieces}, test.run)
		expect.Equal(t, fmt.Sprint(test), syscall.Errno(answer.Error), test.want)
	}
}

func TestLaterVersionIsDeclined(t *testing.T) {
	frame := frameOf(header{Op: Read})
	binary.NativeEndian.PutUint16(frame[4:], version+1)
	answer := newCaller(t, maxCost).sendFrame(t.Context(), frame)
	expect.Equal(t, "the flags and the version", fmt.Sprint(answer.Flags, answer.Version), fmt.Sprint(flagDeclined, version))
}

// FuzzTransfer sends two frames, the second with the token of the first, and some bytes between them.
func FuzzTransfer(f *testing.F) {
	const short = headerSize + 2*runSize
	write, read := header{Op: Write, Bytes: 30, TotalRuns: 2, Pieces: 9}, header{Op: Read, Bytes: 30, TotalRuns: 2, Pieces: 9}
	for _, h := range []header{write, read} {
		first := frameOf(h, run{990, 7, 5, 4})[:short]
		h.Flags = flagRun
		f.Add(first, frameOf(h, run{50, -9, 2, 5})[:short], uint16(30*(h.Op-Read)))
	}
	f.Fuzz(func(t *testing.T, first, second []byte, pushed uint16) {
		c := newCaller(t, 2*maxCost)
		whole := func(start []byte) []byte { return append(bytes.Clone(start), make([]byte, FrameSize)...)[:FrameSize] }
		soil(30)
		token := c.sendFrame(t.Context(), whole(first)).Token
		if pushed > 0 {
			_ = c.Push(token, c.from.UID, bytes.Repeat([]byte{'w'}, int(pushed)))
		}
		next := whole(second)
		binary.NativeEndian.PutUint64(next[16:], token)
		c.sendFrame(t.Context(), next)
		dest := make([]byte, 1000)
		n, _ := c.Pull(token, c.from.UID, dest)
		if bytes.Count(dest[:n], []byte{'f'}) != n || bytes.Count(c.file.written, []byte{'w'}) != len(c.file.written) {
			t.Errorf("read %q and wrote %q", dest[:n], c.file.written)
		}
		c.Release(c.from.Handle)
		expect.Equal(t, "the memory in use", c.Memory(), 0)
	})
}

func TestServersComeInPages(t *testing.T) {
	var servers []*wire.ServerStatus
	for id := uint32(300); id > 0; id-- {
		servers = append(servers, &wire.ServerStatus{Server: &wire.Server{Id: id, Domain: string(bytes.Repeat([]byte{'d'}, 400))}})
	}
	for after := uint32(0); after < 300; {
		page, err := ServerPage(servers, after)
		expect.NoError(t, err)
		records := make([]serverRecord, min(85, 300-after))
		n, err := binary.Decode(page, binary.NativeEndian, records)
		expect.NoError(t, err)
		expect.Equal(t, "the size of a page", len(page), n)
		for _, r := range records {
			after++
			expect.Equal(t, "the id and the domain's length", fmt.Sprint(r.ID, bytes.IndexByte(r.FailureDomain[:], 0)), fmt.Sprint(after, 271))
		}
	}
}
