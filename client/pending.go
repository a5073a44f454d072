package client

import (
	"context"
	"slices"
)

// A Pending is a transfer that runs in the background. Its buffers belong to it
// until it has ended, which cancelling its context hastens. Transfers that are
// under way together take effect in no set order.
type Pending struct {
	done chan struct{}
	n    int
	err  error
}

// Done returns a channel that is closed when the transfer has ended.
func (p *Pending) Done() <-chan struct{} { return p.done }

// Test reports whether the transfer has ended, without waiting.
func (p *Pending) Test() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait waits for the transfer to end, and returns what the blocking call would
// have. It may be called any number of times.
func (p *Pending) Wait() (int, error) {
	<-p.done
	return p.n, p.err
}

// StartReadList starts [File.ReadList] in the background. It keeps the segments'
// buffers, but not the slice.
func (f *File) StartReadList(ctx context.Context, segments []Segment) *Pending {
	return f.h.start(ctx, reading, list(slices.Clone(segments)))
}

// StartWriteList starts [File.WriteList] in the background. It keeps the
// segments' buffers, but not the slice.
func (f *File) StartWriteList(ctx context.Context, segments []Segment) *Pending {
	return f.h.start(ctx, writing, list(slices.Clone(segments)))
}

// StartReadRequest starts [File.ReadRequest] in the background.
func (f *File) StartReadRequest(ctx context.Context, r Request) *Pending {
	return f.h.start(ctx, reading, r)
}

// StartWriteRequest starts [File.WriteRequest] in the background.
func (f *File) StartWriteRequest(ctx context.Context, r Request) *Pending {
	return f.h.start(ctx, writing, r)
}

// start enters the call before it returns, so that a Close which follows waits.
func (h *handle) start(ctx context.Context, d direction, pat pattern) *Pending {
	p := &Pending{done: make(chan struct{})}
	finish := func(n int, err error) {
		p.n, p.err = n, pathError(d.op, h.name, err)
		close(p.done)
	}
	if err := h.enter(ctx, d.access); err != nil {
		finish(0, err)
		return p
	}
	go func() {
		defer h.calls.Done()
		finish(h.move(ctx, d, pat))
	}()
	return p
}
