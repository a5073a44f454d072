// Package extent has the two ways in which the parts of the engine describe bytes of a
// file: one range, or a list of scattered segments. Both are plain values.
package extent

import (
	"iter"

	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/wire"
)

// A Span is the bytes of a file from Start up to End.
type Span struct{ Start, End int64 }

// Everything covers any file.
var Everything = Span{0, wire.MaxFileSize}

// Between returns the span from start up to end.
func Between(start, end int64) Span { return Span{start, end} }

// Of returns the span that p takes at an offset.
func Of(p []byte, off int64) Span { return Span{off, off + int64(len(p))} }

// Len returns the number of bytes.
func (s Span) Len() int64 { return s.End - s.Start }

// Overlaps reports whether each span starts before the other ends.
func (s Span) Overlaps(t Span) bool { return s.Start < t.End && t.Start < s.End }

// Union returns the smallest span that covers both.
func (s Span) Union(t Span) Span { return Span{min(s.Start, t.Start), max(s.End, t.End)} }

// A List is scattered data. Segments may come in any order, and may be gone
// through more than once. All lie between Start and End.
type List struct {
	Segments   iter.Seq[split.Segment]
	Start, End int64
}

// Contiguous returns a list of one segment.
func Contiguous(p []byte, off int64) List {
	segments := func(yield func(split.Segment) bool) { yield(split.Segment{Offset: off, Buf: p}) }
	return List{segments, off, off + int64(len(p))}
}

// Span returns the range in which the segments lie.
func (l List) Span() Span { return Span{l.Start, l.End} }
