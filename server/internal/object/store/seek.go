package store

import "slices"

// Seek returns the first offset from off that is in a hole, or else the first
// that is data, or -1 if there is none. Lost bytes count as data, so that a
// program that skips holes meets their error.
func (s *Store) Seek(r Request, off int64, wantHole bool) (at int64, err error) {
	find := (*object).nextData
	if wantHole {
		find = (*object).nextHole
	}
	for {
		// A doubtful zone may turn out to have lost bytes in its holes.
		var doubt span
		err = s.view(r, nil, func(o *object) (err error) {
			at, err = find(o, off, o.missing(r.Object.End))
			seen := span{off, at + 1}
			if at < 0 {
				seen.hi = o.length
			}
			if in := o.doubtful.within(seen); len(in) > 0 {
				doubt = span{in[0].lo, in[0].lo + 1}
			}
			return err
		})
		if err != nil || doubt.empty() {
			return at, err
		}
		if err := s.view(r, runsOf(doubt), func(*object) error { return nil }); err != nil {
			return 0, err
		}
	}
}

func (o *object) nextData(off int64, lost spans) (int64, error) {
	var found []int64
	if i := lost.after(off); i < len(lost) {
		found = append(found, max(off, lost[i].lo))
	}
	if off < o.length {
		at, err := o.data.NextData(off)
		if err != nil {
			return 0, err
		}
		if at < o.length {
			found = append(found, at)
		}
	}
	if len(found) == 0 {
		return -1, nil
	}
	return slices.Min(found), nil
}

func (o *object) nextHole(off int64, lost spans) (int64, error) {
	for {
		if off < o.length {
			at, err := o.data.NextHole(off)
			if err != nil {
				return 0, err
			}
			off = min(at, o.length)
		}
		if !lost.contains(span{off, off + 1}) {
			return off, nil
		}
		off = lost[lost.after(off)].hi
	}
}
