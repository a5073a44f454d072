// Package allocation finds out which parts of an object's data file have disk, and gives back
// disk that holds nothing. The filesystem is the only record of that, so nothing is stored.
//
// Nothing here changes what a file reads as. The caller must have the object locked.
package allocation

import (
	"errors"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

// A Survey says what a range of a file lacks.
type Survey struct {
	// Bytes is how much disk the range may still need.
	Bytes int64
	// Missing has up to [wire.MaxSpans] parts of the range that are certain to have none.
	Missing span.Set
}

// Complete reports whether all the rest of the range is certain to have disk.
func (s Survey) Complete() bool {
	left := s.Bytes
	for _, part := range s.Missing {
		left -= part.Len()
	}
	return left == 0
}

func (s *Survey) add(missing span.Span) {
	if missing.Empty() {
		return
	}
	if s.Bytes += missing.Len(); len(s.Missing) < wire.MaxSpans {
		s.Missing = s.Missing.Add(missing)
	}
}

// Of surveys the blocks that s touches. data is nil for an object that does not exist.
func Of(data disk.File, s span.Span) (survey Survey, _ error) {
	if s.Empty() {
		return survey, nil
	}
	if s = s.Widen(format.BlockSize); data == nil {
		survey.add(s)
		return survey, nil
	}
	size, used, err := data.Stat()
	if err != nil {
		return survey, err
	}
	end := span.RoundUp(size, format.BlockSize)
	for rest := s.Intersect(span.Of(0, end)); !rest.Empty(); {
		found, err := next(data, rest, used >= size)
		if errors.Is(err, errors.ErrUnsupported) {
			survey.Bytes += rest.Len()
			break
		} else if err != nil {
			return survey, err
		}
		survey.add(span.Of(rest.Lo, found.Lo))
		rest.Lo = found.Hi
	}
	survey.add(span.Of(max(s.Lo, end), s.Hi))
	return survey, nil
}

// next returns the first whole blocks within s that have disk, or the empty span at its end. Where the
// filesystem does not tell, a dense file has disk everywhere, and any other gives [errors.ErrUnsupported].
func next(data disk.File, s span.Span, dense bool) (span.Span, error) {
	from, to, err := data.NextAllocated(s.Lo, s.Hi)
	switch {
	case errors.Is(err, errors.ErrUnsupported) && dense:
		return s, nil
	case err != nil || from == to:
		return span.Of(s.Hi, s.Hi), err
	}
	return span.Of(from, to).Widen(format.BlockSize).Intersect(s), nil
}
