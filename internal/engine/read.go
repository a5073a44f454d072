package engine

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine/data"
	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/readahead"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/stall"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// tailPatience bounds an open's wait for the I/O servers.
const tailPatience = time.Second

// Buffers is the bytes of a read, where they already lie in memory. Its Release must be
// called once, when they are no longer needed.
type Buffers = readahead.Buffers

// Read reads at an offset. The count is short only at the end of the file, or with
// an error: a read that meets lost bytes returns those before them.
func (f *File) Read(ctx context.Context, p []byte, off int64, flags Flags) (n int, err error) {
	got, err := f.ReadZeroCopy(ctx, p, off, flags)
	defer got.Release()
	for _, piece := range got.Pieces {
		if got.Shared() {
			copy(p[n:], piece)
		}
		n += len(piece)
	}
	return n, err
}

// ReadZeroCopy is Read, but leaves bytes that were read ahead where they are. With Pages
// it returns nothing with an error, since the kernel would take a short read for the end.
func (f *File) ReadZeroCopy(ctx context.Context, p []byte, off int64, flags Flags) (Buffers, error) {
	if off < 0 {
		return Buffers{}, syscall.EINVAL
	}
	if off >= wire.MaxFileSize || len(p) == 0 {
		return Buffers{}, nil
	}
	n, list := f.n, extent.Contiguous(p, off)
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	nd := leases.Need{File: &f.handle, Want: wire.Want_WANT_READ, Inline: true}
	if flags&Pages != 0 {
		nd.Want, nd.Paging, nd.Pages = wire.Want_WANT_CACHE, true, list.Span()
	} else if f.needsWholeLease(len(p)) {
		nd.Want = wire.Want_WANT_CACHE
	}
	var got Buffers
	var readable int // of a read that fails
	var again bool   // a second attempt must not wait for read-ahead that has a timeout of its own
	attempt := func(ctx context.Context, s *session.Session) (err error) {
		got.ReleaseLocked() // from a session that was lost
		// Telling the size takes the lock of the last page, which must not be among these.
		if flags&Copying != 0 || flags&Pages != 0 && list.End < n.data.Size() {
			f.e.sizes.Tell((*sweepOwner)(n))
		}
		first := !again
		if got, readable, again = (Buffers{}), 0, true; first && flags&Direct == 0 && !f.keepsServersBusy(len(p)) && n.lease.Held().Caches() && !n.data.Inline() {
			if got, err = n.data.Reader.ReadAhead(ctx, s, &f.streams, list.Span()); got.Shared() || err != nil {
				return err
			}
		}
		size, err := n.data.Reader.Read(ctx, s, list)
		got.Pieces = [][]byte{p[:max(0, min(list.End, size)-off)]}
		if errors.Is(err, objects.ErrUnreadable) {
			if n.data.Reader.NoteUnreadable(); flags&Pages == 0 {
				readable = n.data.Reader.ReadPrefix(ctx, s, p, off)
			}
		}
		return err
	}
	var err error
	if nd.Paging {
		err = f.pageReads.Run(ctx, f.e.mon.Timeout(), nd.Pages, func(ctx context.Context) error { return n.reading(ctx, nd, attempt) })
	} else {
		err = n.reading(ctx, nd, attempt)
	}
	if err != nil {
		got.ReleaseLocked()
		if readable > 0 && errors.Is(err, objects.ErrUnreadable) {
			return Buffers{Pieces: [][]byte{p[:readable]}}, err
		}
		return Buffers{}, err
	}
	if flags&Unseen == 0 {
		n.noteRead(f.atimeRule)
	}
	return got, nil
}

// ReadList fills what lies of the segments below the size that it returns, and
// touches nothing else. That is the size of the file, unless it is past them all.
func (f *File) ReadList(ctx context.Context, list List) (size int64, err error) {
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	err = f.n.reading(ctx, leases.Need{File: &f.handle, Want: wire.Want_WANT_READ, Inline: true}, func(ctx context.Context, s *session.Session) (err error) {
		size, err = f.n.data.Reader.Read(ctx, s, list)
		return err
	})
	if err == nil {
		f.n.noteRead(f.atimeRule)
	}
	return size, err
}

// Seek returns the offset of the next data, or the next hole, at or after off.
// It fails with ENXIO at or past the end of the file, and if there is no more data.
func (f *File) Seek(ctx context.Context, off int64, hole bool) (found int64, err error) {
	n := f.n
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	err = n.reading(ctx, leases.Need{File: &f.handle, Want: wire.Want_WANT_READ, Inline: true}, func(ctx context.Context, s *session.Session) error {
		if err := n.data.Probe(ctx, s); err != nil {
			return err
		}
		size := n.data.Size()
		if off < 0 || off >= size {
			return syscall.ENXIO
		}
		if found, err = n.data.Reader.Seek(ctx, s, off, size, hole); err == nil && !hole && found >= size {
			err = syscall.ENXIO
		}
		return err
	})
	return found, err
}

// reading runs work, which can be repeated, under a lease that lasts until it returns.
func (n *node) reading(ctx context.Context, nd leases.Need, work func(context.Context, *session.Session) error) error {
	ctx, called := objects.WithStart(ctx), time.Now()
	var unpark func() // set while a read of pages has stepped aside
	defer func() {
		if unpark != nil {
			unpark()
		}
	}()
	// At first even a read of pages may wait for any server, since read-ahead fetches other bytes with them.
	awaits := extent.Everything
	for r := new(monitor.Retries); ; {
		if err := n.e.mon.Backoff(ctx, r); err != nil {
			return err
		}
		s, err := n.lease.Use(ctx, nd)
		if err != nil {
			return err
		}
		if unpark != nil {
			unpark()
			unpark = nil
		}
		used, began := n.lease.Meta(), time.Now()
		err = n.reads.Run(ctx, awaits, func(ctx context.Context) error { return work(ctx, s) })
		n.lease.Done()
		switch code := wire.CodeOf(err); {
		case errors.Is(err, stall.ErrSteppedAside) && nd.Paging:
			unpark, awaits = n.lease.Park(nd.Pages), nd.Pages
			if err := stall.AwaitServers(ctx, n.e.mon, stalledFile{n, s}, nd.Pages, called); err != nil {
				return err
			}
		case errors.Is(err, stall.ErrSteppedAside):
		case errors.Is(err, data.ErrEndMoves):
			nd.Want, nd.Alone = wire.Want_WANT_CACHE, true
		case code == wire.CodeSessionLost:
			n.e.meta.Lose(s)
		case n.e.hasUser && data.MayHaveExpired(err, began):
			// The next use of the lease gets new capabilities.
		case code == wire.CodeStaleGeneration && n.lease.Meta().Generation > used.Generation:
			// Asking the server could mean waiting for a recall that waits for this read.
		case code == wire.CodeStaleGeneration:
			// The objects can be newer only if the lease was lost without this client knowing.
			if _, err := n.fetch(ctx, &wire.AcquireRequest{}); err != nil {
				return err
			}
			if now := n.lease.Meta(); now.Generation == used.Generation && now.ObjectIno() == used.ObjectIno() {
				return wire.Errorf(syscall.EIO, "the objects of inode %d are newer than its metadata", n.lease.Ino())
			}
		case !s.Ended():
			return err
		}
	}
}

// SuitsPageCache reports whether a file that has just been opened should be read in
// whole pages. A file that others are writing should not. Nor should one that may
// have lost bytes, since the good ones of the same page would fail with them.
func (f *File) SuitsPageCache(ctx context.Context) bool {
	return f.cacheable && f.checkIntact(ctx) == nil
}

// HasLostBytes reports whether a file that has just been opened is known to have lost bytes.
func (f *File) HasLostBytes(ctx context.Context) bool {
	return errors.Is(f.checkIntact(ctx), objects.ErrUnreadable)
}

// checkIntact fails with objects.ErrUnreadable if bytes are lost, and with another error if
// that can't be told soon.
func (f *File) checkIntact(ctx context.Context) error {
	e, reader := f.e, &f.n.data.Reader
	e.mon.Lock()
	damaged, now := reader.Damaged(), f.n.changeID()
	tails := reader.UnverifiedTails(e.meta.Current(), now)
	e.mon.Unlock()
	if damaged {
		return objects.ErrUnreadable
	} else if len(tails) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, tailPatience)
	defer cancel()
	if _, err := f.ReadList(ctx, List{Segments: slices.Values(tails), End: now.Size}); err != nil {
		return err
	}
	e.mon.Lock()
	defer e.mon.Unlock()
	reader.NoteTailsRead(now)
	return nil
}

func (n *node) changeID() data.ChangeID { return n.data.ChangeID(n.lease.Lapses()) }
