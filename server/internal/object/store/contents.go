package store

import (
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/blockfile"
	"github.com/pfs/pfs/server/internal/object/store/lostlist"
	"github.com/pfs/pfs/server/internal/object/store/volume"
)

// contents answers questions about what a loaded object holds, and changes nothing. It is
// valid for as long as the object's lock is held, which may be shared.
type contents struct {
	key format.Key
	*format.Header
	files  *blockfile.File
	lost   *lostlist.List
	volume *volume.Volume
}

func (o *object) contents() contents {
	return contents{o.key, &o.Header, &o.files, &o.lost, o.store.volume}
}

// checkReadable fails if the runs have bytes that the request must not be given, whatever the disk holds.
func (v contents) checkReadable(r Request, runs []*wire.Run) error {
	if missing := v.lost.Missing(v.Length, r.Object.End); len(missing) > 0 {
		for s := range span.Pieces(runs) {
			if missing.Overlaps(s) {
				return v.volume.Damaged(v.key, "lost bytes", missing.Within(s)[0].Lo)
			}
		}
	}
	if !r.Proven {
		return nil
	}
	at, err := v.files.FirstGuess(runs, v.Length)
	if at >= 0 {
		return wire.Errorf(syscall.EIO, "%v: the block at offset %d was being written when the power failed", v.key, at)
	}
	return err
}

// badBlocks returns the bytes of one page that can't be read or fail their sums.
func (v contents) badBlocks(stored span.Span) span.Set {
	return v.files.BadBlocks(stored, v.Length, func(off int64) { v.volume.LogDamage(v.key, "wrong checksum", off) })
}

// allLost reports whether the object has neither data nor a hole that can be read.
func (v contents) allLost() bool {
	at, err := v.files.Data.NextData(0)
	return err == nil && at >= v.Length && (v.Length == 0 || v.lost.Lost().Contains(span.Of(0, v.Length)))
}

// nextPage returns the first page from off that may hold data or lost bytes.
func (v contents) nextPage(off int64) (int64, error) {
	if off >= v.Length {
		return off, nil
	}
	next, err := v.files.NextEntry(off)
	if err != nil {
		return 0, err
	}
	// Entries that were wiped must not make data pass for a hole.
	data, err := v.files.Data.NextData(off)
	next = min(next, data)
	for _, set := range []span.Set{v.lost.Lost(), v.Unverified} {
		if i := set.After(off); i < len(set) {
			next = min(next, set[i].Lo)
		}
	}
	return max(off, span.RoundDown(next, pageSize)), err
}

// nextData returns the first offset from off that holds data or is lost, or -1.
func (v contents) nextData(off int64, lost span.Set) (int64, error) {
	var found []int64
	if i := lost.After(off); i < len(lost) {
		found = append(found, max(off, lost[i].Lo))
	}
	if off < v.Length {
		at, err := v.files.Data.NextData(off)
		if err != nil {
			return 0, err
		}
		if at < v.Length {
			found = append(found, at)
		}
	}
	if len(found) == 0 {
		return -1, nil
	}
	return slices.Min(found), nil
}

// nextHole returns the first offset from off that does neither.
func (v contents) nextHole(off int64, lost span.Set) (int64, error) {
	for {
		if off < v.Length {
			at, err := v.files.Data.NextHole(off)
			if err != nil {
				return 0, err
			}
			off = min(at, v.Length)
		}
		if !lost.Contains(span.Of(off, off+1)) {
			return off, nil
		}
		off = lost[lost.After(off)].Hi
	}
}
