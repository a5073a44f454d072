package data

import (
	"context"
	"errors"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/objects/split"
)

// recentlyWritten is how long after a write the file may have lost it in a power
// cut that the metadata server has yet to hear of, or to tell this client of.
const recentlyWritten = 10 * time.Minute

// A ChangeID differs whenever a file's content may, as the change attribute of NFS does.
// No other client can write while this one may cache, and this one's writes raise the ctime.
type ChangeID struct {
	Size              int64
	lapses, objectIno uint64
	ctime             int64
}

// ChangeID returns the file's present one, given how often it has been without a lease
// that allows caching.
func (f *File) ChangeID(lapses uint64) ChangeID {
	return ChangeID{f.Size(), lapses, f.inode.Meta().ObjectIno(), f.Attrs().Ctime}
}

// Damaged reports whether the file is known to have lost bytes.
func (r *Reader) Damaged() bool { return r.damaged || r.unreadable }

// NoteUnreadable records that a read has met lost bytes.
func (r *Reader) NoteUnreadable() { r.unreadable = true }

// noteDamage takes the metadata server's word on whether the file is damaged.
func (r *Reader) noteDamage(damaged bool) {
	if r.damaged && !damaged {
		r.unreadable = false
	}
	r.damaged = damaged
}

// UnverifiedTails returns the last byte of each object, if a power cut may have just
// taken that. It is the first to go, since appends are what a power cut loses. s may be nil.
func (r *Reader) UnverifiedTails(s *session.Session, now ChangeID) (tails []split.Segment) {
	f := r.file
	if f.Inline() || s == nil || !f.Writer.Unsynced() && time.Since(time.Unix(0, f.inode.Meta().Ctime)) > recentlyWritten {
		return nil
	}
	file, err := f.Objects(s)
	if err != nil || f.objects.reads.tailsRead == now {
		return nil
	}
	for index, end := range file.Ends {
		if end > 0 && index < file.Map.Objects() {
			tails = append(tails, split.Segment{Offset: min(file.Map.FileSize(index, end), max(f.Size(), 1)) - 1, Buf: make([]byte, 1)})
		}
	}
	return tails
}

// NoteTailsRead records that the bytes from UnverifiedTails could be read.
func (r *Reader) NoteTailsRead(then ChangeID) { r.file.objects.reads.tailsRead = then }

// ReadPrefix fills p up to the first byte that can't be read, after a read of all of
// it has met one, and returns the count. Servers don't say where that byte is, so it
// is found by a binary search.
func (r *Reader) ReadPrefix(ctx context.Context, s *session.Session, p []byte, off int64) int {
	read := func(from, to int) error {
		_, err := r.Read(ctx, s, extent.Contiguous(p[from:to], off+int64(from)))
		return err
	}
	// The bytes below good can be read, and one below bad can't. The first try is of
	// one byte, since the read that follows a short one starts right at the loss.
	good, bad := 0, int(max(0, min(int64(len(p)), r.file.Size()-off)))
	for middle := 1; bad-good > 1; middle = (good + bad) / 2 {
		switch err := read(good, middle); {
		case err == nil:
			good = middle
		case errors.Is(err, objects.ErrUnreadable):
			bad = middle
		default:
			return 0
		}
	}
	// The pieces were read at different moments, which a read of a shared file must not show.
	if good > 0 && read(0, good) != nil {
		return 0
	}
	return good
}
