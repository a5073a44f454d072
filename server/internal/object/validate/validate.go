// Package validate checks that the numbers in a request are within the protocol's limits, on
// which the store and the range locks rely.
package validate

import (
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/span"
)

// Invalid returns EINVAL with a message.
func Invalid(format string, args ...any) error { return wire.Errorf(syscall.EINVAL, format, args...) }

// Object checks an object as a request names it.
func Object(o *wire.Object) error {
	if o == nil {
		return Invalid("the request names no object")
	}
	if o.Snapshot() != 0 {
		return wire.ErrInSnapshot
	}
	if o.End < 0 || o.End > wire.MaxFileSize {
		return Invalid("an object can't end at %d", o.End)
	}
	for _, c := range o.Cuts {
		if c.Size < 0 || c.Size > wire.MaxFileSize {
			return Invalid("an object can't be cut to %d bytes", c.Size)
		}
	}
	return nil
}

// Member is [Object] for one of a list of a group's objects.
func Member(group uint32, o *wire.Object) error {
	if o != nil && o.Group != group {
		return Invalid("an object of group %d is among those of group %d", o.Group, group)
	}
	return Object(o)
}

// Range checks n bytes at an offset.
func Range(off, n int64) error {
	if off < 0 || n < 0 {
		return Invalid("offset %d or length %d is negative", off, n)
	}
	if off > wire.MaxFileSize-n {
		return wire.Errorf(syscall.EFBIG, "%d bytes at offset %d pass the largest file size", n, off)
	}
	return nil
}

// Runs returns the number of bytes in the runs.
func Runs(runs []*wire.Run) (int, error) {
	if len(runs) > wire.MaxRuns {
		return 0, Invalid("%d runs are more than %d", len(runs), wire.MaxRuns)
	}
	var pieces, bytes int64
	for _, r := range runs {
		if err := Range(r.Offset, r.Length); err != nil {
			return 0, err
		}
		if r.Count < 0 || r.Count > wire.MaxPieces-pieces {
			return 0, Invalid("a request must have from 0 to %d pieces", wire.MaxPieces)
		}
		if r.Length > wire.MaxPayload || r.Length*r.Count > wire.MaxPayload-bytes {
			return 0, Invalid("the runs have more than %d bytes", wire.MaxPayload)
		}
		// Dividing the room, unlike multiplying the stride, can't overflow.
		if steps := r.Count - 1; steps > 0 {
			if r.Stride < -(r.Offset / steps) {
				return 0, Invalid("a stride of %d leads to a negative offset", r.Stride)
			}
			if r.Stride > (wire.MaxFileSize-r.Length-r.Offset)/steps {
				return 0, wire.Errorf(syscall.EFBIG, "a stride of %d passes the largest file size", r.Stride)
			}
		}
		pieces, bytes = pieces+r.Count, bytes+r.Length*r.Count
	}
	return int(bytes), nil
}

// Spans checks ranges that must lie within bounds, and returns them.
func Spans(list []*wire.Span, bounds span.Span) (span.Set, error) {
	if len(list) > wire.MaxSpans {
		return nil, Invalid("%d ranges are more than %d", len(list), wire.MaxSpans)
	}
	for _, s := range list {
		if s.Start < bounds.Lo || s.End < s.Start || s.End > bounds.Hi {
			return nil, Invalid("the range from %d to %d is not between %d and %d", s.Start, s.End, bounds.Lo, bounds.Hi)
		}
	}
	return span.FromWire(list), nil
}

// Growth refuses a client's change that would take an object past the largest size. One that the
// first release has made longer can still be overwritten, and repaired.
func Growth(a *wire.Access, o *wire.Object, end int64) error {
	if end > max(wire.MaxObjectSize, o.GetEnd()) && !a.GetFromPrimary() {
		return wire.Errorf(syscall.EFBIG, "an object can't grow past %d bytes: stripe the file over more servers", wire.MaxObjectSize)
	}
	return nil
}
