package engine

import (
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/buffer"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

const (
	migrateAttempts = 3
	migrateStep     = 1 << 20
)

var errKeepsChanging = wire.Errorf(syscall.EBUSY, "the file keeps changing: migrate it when nothing is writing it")

// Migrate gives a file the fields that l has, and reports whether it had to. It
// copies the file into an unnamed one in dir, and swaps their contents.
func (e *Engine) Migrate(ctx context.Context, dir, ino uint64, l layout.Layout) (moved bool, err error) {
	source, err := e.Open(ctx, ino, syscall.O_RDONLY)
	if err != nil {
		return false, err
	}
	defer source.Close(ctx)
	for range migrateAttempts {
		if moved, err = source.migrate(ctx, dir, l); !errors.Is(err, errKeepsChanging) {
			break
		}
	}
	return moved, err
}

// An edition tells whether a file has changed. No other client can write while
// this one may cache, and this one's writes raise the ctime.
type edition struct {
	lapses, objectIno uint64
	size, ctime       int64
}

func (e *Engine) edition(n *node) edition {
	return edition{n.lapses, n.inode.ObjectIno(), n.size(), e.describe(n).Ctime}
}

func (f *File) migrate(ctx context.Context, dir uint64, l layout.Layout) (bool, error) {
	e := f.e
	wanted, differs, err := e.wantedLayout(ctx, f.Ino(), l)
	if err != nil || !differs {
		return false, err
	}
	attr, err := e.Create(ctx, Name{Dir: dir}, Spec{Mode: syscall.S_IFREG | 0o600, Layout: &wanted})
	if err != nil {
		return false, err
	}
	donor, err := e.Open(ctx, attr.Ino, syscall.O_RDWR)
	if err != nil {
		return false, err
	}
	defer donor.Close(ctx)
	copied, err := f.currentEdition(ctx)
	if err == nil {
		err = f.copyTo(ctx, donor, copied)
	}
	if err == nil {
		err = donor.Sync(ctx)
	}
	if err == nil {
		err = f.swap(ctx, donor, copied)
	}
	return err == nil, err
}

// wantedLayout lays l over the file's layout. The servers are chosen anew, unless l names them.
func (e *Engine) wantedLayout(ctx context.Context, ino uint64, l layout.Layout) (wanted layout.Layout, differs bool, err error) {
	current, err := e.Layout(ctx, ino)
	if err != nil {
		return wanted, false, err
	}
	servers := current.Servers
	current.Servers = nil
	wanted = l.Over(current)
	wanted.MinCopies = max(wanted.MinCopies, 1) // or else the copy would take its folder's
	shape, err := wanted.Resolve(max(len(servers), len(l.Servers), wanted.Copies))
	shape.Servers = nil
	// What this many servers can't give is certainly another layout.
	differs = err != nil || shape.String() != current.String() || len(l.Servers) > 0 && !slices.Equal(l.Servers, servers)
	return wanted, differs, nil
}

// currentEdition waits for this client's writes that are under way.
func (f *File) currentEdition(ctx context.Context) (edition, error) {
	e := f.e
	e.mu.Lock()
	defer e.mu.Unlock()
	if _, err := e.use(ctx, f.n, f, need{want: wire.Want_WANT_CACHE, solo: true}); err != nil {
		return edition{}, err
	}
	defer e.done(f.n)
	return e.edition(f.n), nil
}

func (f *File) isStill(then edition) bool {
	f.e.mu.Lock()
	defer f.e.mu.Unlock()
	return f.e.edition(f.n) == then
}

// copyTo copies all but the holes, and gives up as soon as the file changes.
func (f *File) copyTo(ctx context.Context, donor *File, of edition) error {
	buf := buffer.Get(migrateStep)
	defer buf.Free()
	var written int64
	for off, end := int64(0), int64(0); off < of.size; {
		var err error
		if off == end {
			if off, err = f.Seek(ctx, off, false); err == nil {
				end, err = f.Seek(ctx, off, true)
			}
		}
		p := buf.Bytes[:max(0, min(end-off, migrateStep))]
		if err == nil {
			_, err = f.Read(ctx, p, off, 0)
		}
		switch {
		case !f.isStill(of):
			return errKeepsChanging
		case errors.Is(err, syscall.ENXIO):
			off = of.size
			continue
		case err != nil:
			return err
		}
		if _, err := donor.Write(ctx, p, off, 0); err != nil {
			return err
		}
		off += int64(len(p))
		written = off
	}
	if written == of.size {
		return nil
	}
	_, err := f.e.SetAttr(ctx, donor.Ino(), donor, &wire.AttrChange{Size: &of.size})
	return err
}

func (f *File) swap(ctx context.Context, donor *File, copied edition) error {
	e := f.e
	e.mu.Lock()
	defer e.mu.Unlock()
	// Nobody else knows of the donor, so holding it keeps nobody waiting.
	return e.alone(ctx, donor.n, donor, func(first *session) error {
		return e.alone(ctx, f.n, f, func(s *session) error {
			if s != first || e.edition(f.n) != copied {
				return errKeepsChanging
			}
			if err := errors.Join(e.save(ctx, f.n, s), e.save(ctx, donor.n, s)); err != nil {
				return err
			}
			req := &wire.SwapRequest{Caller: &wire.Caller{}, Ino: f.Ino(), Donor: donor.Ino()}
			return changeAlone(ctx, e, f.n, s, changeOf(e, wire.Swap, req, func(*wire.ChangeReply) {
				for _, n := range []*node{f.n, donor.n} {
					n.data = nil
					e.dropAhead(n, everything)
					e.reweigh(n)
				}
			}))
		})
	})
}
