package engine

import (
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/engine/data"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/rpc/buffer"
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

// migrate makes one attempt. Like the functions below, it takes the mutex itself.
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
	copied, err := f.settledChangeID(ctx)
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

// settledChangeID waits for this client's writes that are under way.
func (f *File) settledChangeID(ctx context.Context) (data.ChangeID, error) {
	e := f.e
	e.mon.Lock()
	defer e.mon.Unlock()
	if _, err := f.n.lease.Use(ctx, leases.Need{File: &f.handle, Want: wire.Want_WANT_CACHE, Alone: true}); err != nil {
		return data.ChangeID{}, err
	}
	defer f.n.lease.Done()
	return f.n.changeID(), nil
}

func (f *File) isStill(then data.ChangeID) bool {
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	return f.n.changeID() == then
}

// copyTo copies all but the holes, and gives up as soon as the file changes.
func (f *File) copyTo(ctx context.Context, donor *File, of data.ChangeID) error {
	buf := buffer.Get(migrateStep)
	defer buf.Free()
	var written int64
	for off, end := int64(0), int64(0); off < of.Size; {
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
			off = of.Size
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
	if written == of.Size {
		return nil
	}
	_, err := f.e.SetAttr(ctx, donor.Ino(), donor, &wire.AttrChange{Size: &of.Size})
	return err
}

func (f *File) swap(ctx context.Context, donor *File, copied data.ChangeID) error {
	e := f.e
	e.mon.Lock()
	defer e.mon.Unlock()
	// Nobody else knows of the donor, so holding it keeps nobody waiting.
	return donor.n.alone(ctx, needAlone(donor), func(first *session.Session) error {
		return f.n.alone(ctx, needAlone(f), func(s *session.Session) error {
			if s != first || f.n.changeID() != copied {
				return errKeepsChanging
			}
			if err := errors.Join(f.n.data.Writer.Save(ctx, s), donor.n.data.Writer.Save(ctx, s)); err != nil {
				return err
			}
			req := &wire.SwapRequest{Caller: &wire.Caller{}, Ino: f.Ino(), Donor: donor.Ino()}
			return changeAlone(ctx, f.n, s, changeOf(e, wire.Swap, req, func(*wire.ChangeReply) {
				for _, n := range []*node{f.n, donor.n} {
					n.data.DropContent()
					n.reweigh()
				}
			}))
		})
	})
}
