package store

import "github.com/pfs/pfs/server/internal/object/span"

// Seek returns the first offset from off that is in a hole, or else the first
// that is data, or -1 if there is none. Lost bytes count as data, so that a
// program that skips holes meets their error.
func (s *Store) Seek(r Request, off int64, wantHole bool) (at int64, err error) {
	find := contents.nextData
	if wantHole {
		find = contents.nextHole
	}
	for {
		// An unverified zone may turn out to have lost bytes in its holes.
		var unverified span.Span
		err = s.view(r, nil, func(o *object) (err error) {
			at, err = find(o.contents(), off, o.lost.Missing(o.Length, r.Object.End))
			seen := span.Of(off, at+1)
			if at < 0 {
				seen.Hi = o.Length
			}
			if in := o.Unverified.Within(seen); len(in) > 0 {
				unverified = span.Of(in[0].Lo, in[0].Lo+1)
			}
			return err
		})
		if err != nil || unverified.Empty() {
			return at, err
		}
		if err := s.view(r, span.Runs(unverified), func(*object) error { return nil }); err != nil {
			return 0, err
		}
	}
}
