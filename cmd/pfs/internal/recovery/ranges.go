package recovery

import (
	"cmp"
	"slices"

	"github.com/pfs/pfs/internal/wire"
)

// A Range is the bytes from Start up to End.
type Range struct{ Start, End int64 }

// Len returns the number of bytes.
func (r Range) Len() int64 { return max(0, r.End-r.Start) }

func (r Range) within(bounds Range) Range {
	return Range{max(r.Start, bounds.Start), min(r.End, bounds.End)}
}

// Ranges are in order, and neither empty nor adjacent.
type Ranges []Range

// merged returns the bytes of any ranges, whose slice it reuses.
func merged(ranges ...Range) Ranges {
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.Start, b.Start) })
	set := ranges[:0]
	for _, r := range ranges {
		switch last := len(set) - 1; {
		case r.Len() == 0:
		case last >= 0 && r.Start <= set[last].End:
			set[last].End = max(set[last].End, r.End)
		default:
			set = append(set, r)
		}
	}
	return set
}

func fromWire(bounds Range, spans ...*wire.Span) Ranges {
	var ranges []Range
	for _, s := range spans {
		ranges = append(ranges, Range{s.Start, s.End}.within(bounds))
	}
	return merged(ranges...)
}

// Len returns the number of bytes.
func (set Ranges) Len() (bytes int64) {
	for _, r := range set {
		bytes += r.Len()
	}
	return bytes
}

func (set Ranges) without(taken Ranges) Ranges {
	var left []Range
	for _, r := range set {
		for _, t := range taken {
			if t.within(r).Len() > 0 {
				left, r.Start = append(left, Range{r.Start, t.Start}), t.End
			}
		}
		left = append(left, r)
	}
	return merged(left...)
}
