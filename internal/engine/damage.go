package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/split"
)

const (
	// recentlyWritten is how long after a write the file may have lost it in a power
	// cut that the metadata server has yet to hear of, or to tell this client of.
	recentlyWritten = 10 * time.Minute
	// tailPatience bounds an open's wait for the I/O servers.
	tailPatience = time.Second
)

// SuitsPageCache reports whether a file that has just been opened should be read in
// whole pages. A file that others are writing should not. Nor should one that may
// have lost bytes, since the good ones of the same page would fail with them.
func (f *File) SuitsPageCache(ctx context.Context) bool {
	e, n := f.e, f.n
	e.mu.Lock()
	suits := f.cached && !n.damaged && !n.unreadable
	now, tails := e.edition(n), e.doubtfulTails(n)
	e.mu.Unlock()
	if !suits || len(tails) == 0 {
		return suits
	}
	ctx, cancel := context.WithTimeout(ctx, tailPatience)
	defer cancel()
	if _, err := f.ReadList(ctx, List{slices.Values(tails), 0, now.size}); err != nil {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	n.content.tailsRead = now
	return true
}

// doubtfulTails returns the last byte of each object, if a power cut may have just
// taken that. It is the first to go, since appends are what a power cut loses.
func (e *Engine) doubtfulTails(n *node) (tails []split.Segment) {
	if n.inline() || e.session == nil || !n.hasUnsynced() && time.Since(time.Unix(0, n.inode.Ctime)) > recentlyWritten {
		return nil
	}
	file, err := n.objectFile(e.session)
	if err != nil || n.content.tailsRead == e.edition(n) {
		return nil
	}
	for index, end := range file.Ends {
		if end > 0 && index < file.Map.Objects() {
			tails = append(tails, split.Segment{Offset: min(file.Map.FileSize(index, end), max(n.size(), 1)) - 1, Buf: make([]byte, 1)})
		}
	}
	return tails
}

// readPrefix fills p up to the first byte that can't be read, after a read of all of
// it has met one, and returns the count. Servers don't say where that is.
func (e *Engine) readPrefix(ctx context.Context, n *node, s *session, p []byte, off int64) int {
	read := func(from, to int) error {
		_, err := e.read(ctx, n, s, contiguous(p[from:to], off+int64(from)))
		return err
	}
	// The bytes below good can be read, and one below bad can't. The first try is of
	// one byte, since the read that follows a short one starts right at the loss.
	good, bad := 0, int(max(0, min(int64(len(p)), n.size()-off)))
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
	// The pieces are of different moments, which a read of a shared file must not show.
	if good > 0 && read(0, good) != nil {
		return 0
	}
	return good
}
