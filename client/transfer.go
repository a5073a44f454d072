package client

import (
	"context"
	"iter"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/objects/split"
)

// A pattern is a list or a request.
type pattern interface {
	plan() (plan, error)
}

// A plan is a pattern that has been checked. None of its segments is empty.
type plan struct {
	engine.List
	bytes int
}

var errTooLong = invalid("the number of bytes to move overflows an int")

// A direction says whether a plan is read or written.
type direction struct {
	op     string
	access access
	move   func(*handle, context.Context, plan) (int, error)
}

var (
	reading = direction{"read", readAccess, (*handle).readPlan}
	writing = direction{"write", offsetAccess, (*handle).writePlan}
)

func (h *handle) transfer(ctx context.Context, d direction, pat pattern) (n int, err error) {
	err = h.call(ctx, d.op, d.access, func() (err error) {
		n, err = h.move(ctx, d, pat)
		return err
	})
	return n, err
}

// move does the work of a transfer, within a call.
func (h *handle) move(ctx context.Context, d direction, pat pattern) (int, error) {
	p, err := pat.plan()
	if err != nil || p.bytes == 0 {
		return 0, err
	}
	return d.move(h, ctx, p)
}

func (h *handle) readPlan(ctx context.Context, p plan) (int, error) {
	// Segments past the end of the file lead to no I/O that would notice ctx.
	p.Segments = until(ctx, p.Segments)
	size, err := h.file.ReadList(ctx, p.List)
	if err != nil {
		return 0, err
	}
	n := p.bytes
	if size < p.End {
		n, err = p.below(size), &EOFError{size}
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	return n, err
}

func (h *handle) writePlan(ctx context.Context, p plan) (int, error) {
	err := h.file.WriteList(ctx, p.List, h.engineFlags())
	if err == nil {
		err = h.afterWrite(ctx)
	}
	if err != nil {
		return 0, err
	}
	return p.bytes, nil
}

// below returns how many of the plan's bytes lie below an offset in the file.
func (p plan) below(off int64) (n int) {
	if off <= p.Start {
		return 0
	}
	for s := range p.Segments {
		n += int(max(0, min(int64(len(s.Buf)), off-s.Offset)))
	}
	return n
}

// until cuts the segments short once ctx has ended.
func until(ctx context.Context, segments iter.Seq[split.Segment]) iter.Seq[split.Segment] {
	const between = 1024 // segments from one look at ctx to the next
	return func(yield func(split.Segment) bool) {
		count := 0
		for s := range segments {
			if count++; count%between == 0 && ctx.Err() != nil || !yield(s) {
				return
			}
		}
	}
}
