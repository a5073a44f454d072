package objects

import (
	"context"
	"errors"
	"iter"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/blocksum"
)

var limits = split.Limits{Bytes: wire.MaxPayload, Runs: wire.MaxRuns, Pieces: wire.MaxPieces}

// ErrUnreadable matches the error of a read whose server has answered that it lacks
// some of the bytes. Others may well be there. Any other EIO says nothing of the file.
var ErrUnreadable = errors.New("some of the bytes can't be read")

type unreadable struct{ error }

func (u unreadable) Unwrap() []error { return []error{u.error, ErrUnreadable} }

// markUnreadable takes the error of one attempt at a request that reads an object.
func markUnreadable(err error) error {
	if answered(err) && wire.CodeOf(err) == wire.Code(syscall.EIO) {
		return unreadable{err}
	}
	return err
}

// Read fills the segments' bytes that lie below size, holes with zeros. It
// touches nothing at or past size.
func (c *Client) Read(ctx context.Context, f File, segments iter.Seq[split.Segment], size int64) ([]State, error) {
	t := &transfer{client: c, ctx: ctx, file: f, segments: segments, size: size}
	return t.run()
}

// Write writes the segments. Where they overlap the later wins. On failure it
// still returns the states of the objects that answered.
//
// A write that failed may yet reach a server, until this client's next request
// does: a [Client.Stat] that succeeds rules that out.
func (c *Client) Write(ctx context.Context, f File, segments iter.Seq[split.Segment], stamp int64) ([]State, error) {
	t := &transfer{client: c, ctx: ctx, file: f, segments: segments, effect: mutating, stamp: stamp}
	return t.run()
}

// WriteDurably writes data at the start of a file, and returns once it can outlive
// a power cut. It is for bytes whose other copy is about to go.
func (c *Client) WriteDurably(ctx context.Context, f File, data []byte) ([]State, error) {
	const tries = 4
	for range tries {
		written, err := c.Write(ctx, f, slices.Values([]split.Segment{{Buf: data}}), 0)
		if err != nil {
			return written, err
		}
		indexes := make([]int, len(written))
		for i, state := range written {
			indexes[i] = state.Index
		}
		synced, err := c.Sync(ctx, f, indexes)
		// A server that lost power in between has synced something else.
		if err != nil || slices.EqualFunc(written, synced, func(a, b State) bool { return a.Losses == b.Losses }) {
			return written, err
		}
	}
	return nil, wire.Errorf(syscall.EIO, "the I/O servers of inode %d keep losing writes before they can sync them", f.Inode.Ino)
}

// A transfer is one call of Read or Write.
type transfer struct {
	client   *Client
	ctx      context.Context
	file     File
	segments iter.Seq[split.Segment]
	effect   effect
	size     int64 // for a read
	stamp    int64 // for a write

	pipeline pipeline
	taken    int   // segments so far
	stopped  error // why no more were taken
}

func (t *transfer) run() ([]State, error) {
	if err := t.file.check(); err != nil {
		return nil, err
	}
	t.pipeline.objects = t.file.Map.Objects()
	var err error
	if t.effect == mutating {
		t.pipeline.send, t.pipeline.ordered = t.write, true
		err = split.Write(t.file.Map, t.admitted, limits, t.emit)
	} else {
		if t.pipeline.send = t.read; t.file.Inode.Parity != nil {
			t.pipeline.send = t.readWithParity
		}
		err = split.Read(t.file.Map, t.admitted, limits, t.emit)
	}
	if err == nil {
		err = t.stopped
	}
	return t.pipeline.finish(err)
}

// admitted yields the segments, up to the first that admit refuses.
func (t *transfer) admitted(yield func(split.Segment) bool) {
	t.segments(func(s split.Segment) bool {
		if t.stopped == nil {
			s, t.stopped = t.admit(s)
		}
		return t.stopped == nil && yield(s)
	})
}

// admit checks a segment, and cuts one that is read to the file's size.
func (t *transfer) admit(s split.Segment) (split.Segment, error) {
	// A stream can go on for long without filling a message.
	if t.taken++; t.taken%1024 == 0 && t.ctx.Err() != nil {
		return s, t.ctx.Err()
	}
	switch length := int64(len(s.Buf)); {
	case s.Offset < 0:
		return s, wire.Errorf(syscall.EINVAL, "offset %d is negative", s.Offset)
	case t.effect == readOnly:
		s.Buf = s.Buf[:min(length, max(t.size-s.Offset, 0))]
	case length > 0 && s.Offset > wire.MaxFileSize-length:
		return s, wire.Errorf(syscall.EFBIG, "a write of %d bytes at offset %d would pass the largest file size", length, s.Offset)
	}
	return s, nil
}

func (t *transfer) emit(m split.Message) error {
	if t.stopped != nil {
		return t.stopped
	}
	return t.pipeline.add(m)
}

func (t *transfer) read(m split.Message) (*wire.ObjectState, error) {
	req := &wire.ReadRequest{Object: t.file.Object(m.Object), Runs: wireRuns(m.Runs), Unchecked: t.file.Steady}
	into := func(state *wire.ObjectState, _ int) ([][]byte, error) {
		// Receive refuses a payload of another size, so lost bytes never pass for a hole.
		return prefix(m.Bufs, m.Below(state.Length)), nil
	}
	state, err := exchange(t.ctx, t.client, t.file, m.Object, readOnly,
		func(ctx context.Context, p *rpc.Pool, access *wire.Access) (*wire.ObjectState, error) {
			req.Access = access
			state, err := rpc.Receive(ctx, p, wire.Read, req, into)
			if err == nil && len(state.Sums) > 0 && !blocksum.MatchAll(prefix(m.Bufs, m.Below(state.Length)), state.Sums) {
				// Only the server can tell damage, and repair it.
				req.Unchecked = false
				state, err = rpc.Receive(ctx, p, wire.Read, req, into)
			}
			return state, markUnreadable(err)
		})
	if err == nil {
		m.Finish(m.Below(state.Length))
	}
	return state, err
}

func (t *transfer) write(m split.Message) (*wire.ObjectState, error) {
	req := &wire.WriteRequest{Object: t.file.toChange(m.Object), Runs: wireRuns(m.Runs), Stamp: t.stamp}
	return exchange(t.ctx, t.client, t.file, m.Object, mutating,
		func(ctx context.Context, p *rpc.Pool, access *wire.Access) (*wire.ObjectState, error) {
			req.Access = access
			return rpc.Send(ctx, p, wire.Write, req, m.Bufs)
		})
}

func wireRuns(runs []split.Run) []*wire.Run {
	values, list := make([]wire.Run, len(runs)), make([]*wire.Run, len(runs))
	for i, r := range runs {
		values[i] = wire.Run{Offset: r.Offset, Length: r.Length, Stride: r.Stride, Count: r.Count}
		list[i] = &values[i]
	}
	return list
}

// prefix returns the first n bytes of bufs, which it leaves as they are.
func prefix(bufs [][]byte, n int) [][]byte {
	for i, buf := range bufs {
		switch {
		case n == 0:
			return bufs[:i]
		case n < len(buf):
			return append(bufs[:i:i], buf[:n])
		}
		n -= len(buf)
	}
	return bufs
}
