package engine

import (
	"context"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// Read reads at an offset. The count is short only at the end of the file, or with
// an error: a read that meets lost bytes returns those before them.
func (f *File) Read(ctx context.Context, p []byte, off int64, flags Flags) (n int, err error) {
	loan, err := f.Borrow(ctx, p, off, flags)
	defer loan.Return()
	for _, piece := range loan.Pieces {
		if loan.chunks != nil {
			copy(p[n:], piece)
		}
		n += len(piece)
	}
	return n, err
}

// Borrow is Read, but leaves bytes that were read ahead where they are. With Pages
// it returns nothing with an error, since the kernel would take that for the end.
func (f *File) Borrow(ctx context.Context, p []byte, off int64, flags Flags) (Loan, error) {
	if off < 0 {
		return Loan{}, syscall.EINVAL
	}
	if off >= wire.MaxFileSize || len(p) == 0 {
		return Loan{}, nil
	}
	e, n, list := f.e, f.n, contiguous(p, off)
	e.mu.Lock()
	defer e.mu.Unlock()
	nd := need{want: wire.Want_WANT_READ, content: true}
	if flags&Pages != 0 {
		nd.want, nd.pages = wire.Want_WANT_CACHE, &span{list.Start, list.End}
	} else if n.needsWholeLease(len(p)) {
		nd.want = wire.Want_WANT_CACHE
	}
	var loan Loan
	var readable int // of a read that fails
	err := e.reading(ctx, n, f, nd, func(s *session) (err error) {
		loan.unref() // from a session that was lost
		if loan, readable = (Loan{}), 0; flags&Direct == 0 && !n.keepsServersBusy(len(p)) && n.lease.Caches() && !n.inline() {
			if loan, err = f.readAhead(ctx, s, list.span()); loan.chunks != nil || err != nil {
				return err
			}
		}
		size, err := e.read(ctx, n, s, list)
		loan.Pieces = [][]byte{p[:max(0, min(list.End, size)-off)]}
		if errors.Is(err, objects.ErrUnreadable) {
			if n.unreadable = true; flags&Pages == 0 {
				readable = e.readPrefix(ctx, n, s, p, off)
			}
		}
		return err
	})
	if err != nil {
		loan.unref()
		if readable > 0 && errors.Is(err, objects.ErrUnreadable) {
			return Loan{Pieces: [][]byte{p[:readable]}}, err
		}
		return Loan{}, err
	}
	return loan, nil
}

// ReadList fills what lies of the segments below the size that it returns, and
// touches nothing else. That is the size of the file, unless it is past them all.
func (f *File) ReadList(ctx context.Context, list List) (size int64, err error) {
	e, n := f.e, f.n
	e.mu.Lock()
	defer e.mu.Unlock()
	err = e.reading(ctx, n, f, need{want: wire.Want_WANT_READ, content: true}, func(s *session) (err error) {
		size, err = e.read(ctx, n, s, list)
		return err
	})
	return size, err
}

// reading runs work, which can be repeated, under a lease that lasts until it returns.
func (e *Engine) reading(ctx context.Context, n *node, f *File, nd need, work func(*session) error) error {
	for r := new(rounds); ; {
		if err := e.nextRound(ctx, r); err != nil {
			return err
		}
		s, err := e.use(ctx, n, f, nd)
		if err != nil {
			return err
		}
		used := n.inode
		err = work(s)
		e.done(n)
		switch code := wire.CodeOf(err); {
		case errors.Is(err, errEndMoves):
			nd.want, nd.solo = wire.Want_WANT_CACHE, true
		case code == wire.CodeSessionLost:
			e.lose(s)
		case code == wire.CodeStaleGeneration && n.inode.Generation > used.Generation:
			// Asking the server could mean waiting for a recall that waits for this read.
		case code == wire.CodeStaleGeneration:
			// Only a lease that was lost, unknown to this client, allows that.
			if _, err := e.fetch(ctx, n, &wire.AcquireRequest{}); err != nil {
				return err
			}
			if n.inode.Generation == used.Generation && n.inode.ObjectIno() == used.ObjectIno() {
				return wire.Errorf(syscall.EIO, "the objects of inode %d are newer than its metadata", n.ino)
			}
		case e.session == s:
			return err
		}
	}
}

// errEndMoves means that a read needs the writers stopped to see the end of the file.
var errEndMoves = errors.New("the end of the file keeps moving")

// read fills the list from the servers, and returns the size that it went by.
//
// Bytes that an object lacks are a hole only below a size that was known before
// the read. And a read that meets the end of the file is made again if the end
// has moved meanwhile, since its bytes may be newer than the size.
func (e *Engine) read(ctx context.Context, n *node, s *session, list List) (int64, error) {
	if n.inline() {
		return n.readInline(list), nil
	}
	if list.End > n.size() {
		if err := e.probe(ctx, n, s); err != nil {
			return 0, err
		}
	}
	const tries = 4
	steady := n.lease.Caches() && n.edits == nil
	for round := 0; round < tries; round++ {
		if e.session != s {
			return 0, errEvicted
		}
		file, err := n.objectFile(s)
		if err != nil {
			return 0, err
		}
		size, straddles, writes := n.size(), n.content.straddles, n.content.writes
		if list.Start >= size {
			return size, nil
		}
		if err := e.drain(ctx, n, list.span()); err != nil {
			return 0, err
		}
		if n.edits.lost(list.span()) {
			return 0, wire.Errorf(syscall.EIO, "a write to this part of the file failed")
		}
		if n.edits != nil && n.edits.ends != nil {
			file.Ends = n.edits.ends
		}
		file.Steady = steady
		var states []objects.State
		if e.unlocked(func() { states, err = e.objects.Read(ctx, file, list.Segments, size) }); err != nil {
			return 0, err
		}
		if e.session == s {
			n.observe(states)
		}
		if steady && n.content.writes != writes {
			steady, round = false, round-1
			continue
		}
		if list.End <= size {
			return size, nil
		}
		if err := e.probe(ctx, n, s); err != nil {
			return 0, err
		}
		if n.size() == size && n.content.straddles == straddles {
			return size, nil
		}
	}
	return 0, errEndMoves
}
