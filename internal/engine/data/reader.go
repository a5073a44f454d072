package data

import (
	"context"
	"errors"
	"iter"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/readahead"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/wire"
)

// ErrEndMoves means that a read needs the writers stopped to see the end of the file.
var ErrEndMoves = errors.New("the end of the file keeps moving")

// A Reader gets a file's bytes. It never returns zeros in place of data, nor a false end
// of the file, and it sees every write of this client that has returned. The monitor's
// mutex guards it.
type Reader struct {
	file *File

	damaged    bool // as in the last grant
	unreadable bool // a read of this version of the file has met lost bytes
}

// readState is the Reader's state for a file with objects.
type readState struct {
	ahead readahead.Cache
	// writes counts all that have begun, and straddles those that began below the size
	// and ended above it. They tell a read whether a write has raced with it.
	writes, straddles uint64
	// tailsRead is the file as it was when the last bytes of its objects could be read.
	tailsRead ChangeID
}

// Read fills the list from the servers, and returns the size that it went by.
//
// Bytes that an object lacks are a hole only below a size that was known before
// the read. And a read that meets the end of the file is made again if the end
// has moved meanwhile, since its bytes may be newer than the size.
func (r *Reader) Read(ctx context.Context, s *session.Session, list extent.List) (int64, error) {
	f := r.file
	if f.Inline() {
		return f.readInline(list), nil
	}
	if list.End > f.Size() {
		if err := f.Probe(ctx, s); err != nil {
			return 0, err
		}
	}
	const tries = 4
	steady := f.inode.Held().Caches() && f.dirty == nil
	for try := 0; try < tries; try++ {
		if s.Ended() {
			return 0, session.ErrEvicted
		}
		file, err := f.Objects(s)
		if err != nil {
			return 0, err
		}
		state := &f.objects.reads
		size, straddles, writes := f.Size(), state.straddles, state.writes
		if list.Start >= size {
			return size, nil
		}
		if err := f.Writer.drain(ctx, list.Span()); err != nil {
			return 0, err
		}
		if f.dirty.lost(list.Span()) {
			return 0, wire.Errorf(syscall.EIO, "a write to this part of the file failed")
		}
		if f.dirty != nil && f.dirty.ends != nil {
			file.Ends = f.dirty.ends
		}
		file.Steady = steady
		var states []objects.State
		if f.client.Monitor.Unlocked(func() { states, err = f.client.Objects.Read(ctx, file, list.Segments, size) }); err != nil {
			return 0, err
		}
		if !s.Ended() {
			f.observe(states)
		}
		if steady && state.writes != writes {
			steady, try = false, try-1
			continue
		}
		if list.End <= size {
			return size, nil
		}
		if err := f.Probe(ctx, s); err != nil {
			return 0, err
		}
		if f.Size() == size && state.straddles == straddles {
			return size, nil
		}
	}
	return 0, ErrEndMoves
}

// ReadAhead fetches what the read's stream will need, and serves the read if it can. If
// not, the result is not Shared. The lease must allow caching.
func (r *Reader) ReadAhead(ctx context.Context, s *session.Session, streams *readahead.Streams, read extent.Span) (readahead.Buffers, error) {
	f := r.file
	file, err := f.Objects(s)
	size := f.Size()
	if read.End = min(read.End, size); err != nil || read.Len() <= 0 {
		return readahead.Buffers{}, err
	}
	return f.objects.reads.ahead.Read(ctx, streams, file, read, size)
}

// aheadSource is a File as read-ahead sees it.
type aheadSource File

func (f *aheadSource) Fetch(file objects.File, segments iter.Seq[split.Segment], end int64) error {
	_, err := f.client.Objects.Read(f.client.Monitor.Life(), file, segments, end)
	return err
}

func (f *aheadSource) Unsettled(s extent.Span) bool {
	return f.dirty.writing(s) || (*File)(f).WriteFailed()
}

// DropAhead drops all that was read ahead.
func (r *Reader) DropAhead() {
	if o := r.file.objects; o != nil {
		o.reads.ahead.Drop(extent.Everything)
	}
}

// ExpireAhead drops what was read ahead long ago, and not used.
func (r *Reader) ExpireAhead(now time.Time) {
	if o := r.file.objects; o != nil {
		o.reads.ahead.Expire(now)
	}
}

// noteWrite is called before a write of the span to the file's objects begins.
func (r *Reader) noteWrite(target extent.Span) {
	state := &r.file.objects.reads
	if size := r.file.Size(); target.Start < size && size < target.End {
		state.straddles++
	}
	state.writes++
	state.ahead.Drop(target)
}

// Seek returns the offset of the next data, or the next hole, at or after off, in a file
// of that size.
func (r *Reader) Seek(ctx context.Context, s *session.Session, off, size int64, hole bool) (found int64, err error) {
	f := r.file
	if stored := int64(len(f.inline)); f.Inline() {
		switch {
		case hole:
			return max(off, stored), nil
		case off < stored:
			return off, nil
		}
		return size, nil
	}
	if err := f.Writer.drain(ctx, extent.Everything); err != nil {
		return 0, err
	}
	file, err := f.Objects(s)
	if err == nil {
		f.client.Monitor.Unlocked(func() { found, err = f.client.Objects.Seek(ctx, file, off, size, hole) })
	}
	return found, err
}
