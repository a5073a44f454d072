package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/engine/data"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/topology"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

const (
	migrateAttempts = 3
	migrateStep     = 1 << 20
)

var errKeepsChanging = wire.Errorf(syscall.EBUSY, "the file keeps changing: migrate it when nothing is writing it")

// Migrate gives a file the fields that l has, or if it has none those that dir sets, and reports
// whether it had to. It copies the file into an unnamed one in dir, and swaps their contents.
func (ls *Layouts) Migrate(ctx context.Context, dir, ino uint64, l layout.Layout) (moved bool, err error) {
	source, err := ls.e.open(ctx, ino, syscall.O_RDONLY, true)
	if err != nil {
		return false, err
	}
	defer source.Close(ctx)
	for range migrateAttempts {
		if moved, err = source.migrate(ctx, dir, l); !errors.Is(err, errKeepsChanging) {
			break
		}
	}
	if err != nil {
		return false, err
	}
	changed, err := ls.migrateDurability(ctx, dir, ino, l)
	return moved || changed, err
}

// migrationFields returns a file's layout, and the fields that a migration is to give it.
func (ls *Layouts) migrationFields(ctx context.Context, dir, ino uint64, asked layout.Layout) (current, fields layout.Layout, err error) {
	if current, err = ls.Get(ctx, ino); err != nil || asked.String() != "" {
		return current, asked, err
	}
	fields, err = ls.Get(ctx, dir)
	return current, fields, err
}

// migrateDurability sets the one field that takes no copy, and that a swap leaves alone.
func (ls *Layouts) migrateDurability(ctx context.Context, dir, ino uint64, asked layout.Layout) (changed bool, err error) {
	current, fields, err := ls.migrationFields(ctx, dir, ino, asked)
	if err != nil || fields.Durable == 0 || fields.Durable == cmp.Or(current.Durable, layout.DurableAtClose) {
		return false, err
	}
	err = ls.Set(ctx, ino, KeyHolder, layout.Layout{Durable: fields.Durable}, false)
	return err == nil, err
}

// migrate makes one attempt. Like the functions below, it takes the mutex itself.
func (f *File) migrate(ctx context.Context, dir uint64, l layout.Layout) (bool, error) {
	e := f.e
	attr, needed, err := e.Layouts.createDonor(ctx, dir, f.Ino(), l)
	if err != nil || !needed {
		return false, err
	}
	donor, err := e.Open(ctx, attr.Ino, syscall.O_RDWR)
	if err != nil {
		return false, err
	}
	defer donor.Close(ctx)
	copied, err := f.settledChangeID(ctx)
	if err == nil {
		err = donor.checkSize(ctx, copied.Size)
	}
	if err == nil {
		err = f.copyTo(ctx, donor, copied)
	}
	if err == nil {
		err = f.copyReservations(ctx, donor, copied)
	}
	if err == nil {
		err = donor.Sync(ctx)
	}
	if err == nil {
		err = f.swap(ctx, donor, copied)
	}
	return err == nil, err
}

// createDonor makes the unnamed file with the new layout, unless the file has that already.
// The servers are chosen anew, unless the layout names them.
func (ls *Layouts) createDonor(ctx context.Context, dir, ino uint64, asked layout.Layout) (attr Attr, needed bool, err error) {
	current, fields, err := ls.migrationFields(ctx, dir, ino, asked)
	if err != nil {
		return attr, false, err
	}
	servers := current.Servers
	current.Servers = nil
	create := func(wanted layout.Layout) (Attr, bool, error) {
		shape, err := wanted.Resolve(max(current.StripeCount, len(wanted.Servers), wanted.Copies))
		shape.Servers, shape.Durable = nil, current.Durable
		// What this many servers can't give is certainly another layout.
		if err == nil && shape.String() == current.String() && (len(wanted.Servers) == 0 || slices.Equal(wanted.Servers, servers)) {
			return Attr{}, false, nil
		}
		attr, err := ls.e.Create(ctx, Name{Dir: dir}, Spec{Mode: syscall.S_IFREG | 0o600, Layout: &wanted, donor: true})
		return attr, true, err
	}
	wanted := fields.Over(current)
	wanted.MinCopies = max(wanted.MinCopies, 1) // or else the copy would take its folder's
	attr, needed, err = create(wanted)
	tooWide := errors.Is(err, syscall.ERANGE) || errors.Is(err, syscall.ENXIO)
	if !tooWide || asked.StripeCount != 0 || len(asked.Servers) > 0 {
		return attr, needed, err
	}
	// The width came from the file or its folder, and the cluster may have shrunk since.
	ls.e.mon.Lock()
	active, err := ls.topology.ServersThatAre(ctx, wire.ServerRole_SERVER_ROLE_ACTIVE)
	ls.e.mon.Unlock()
	if err != nil {
		return attr, false, err
	}
	wanted.Bands = cmp.Or(asked.Bands, min(wanted.Bands, len(active)))
	return create(topology.Fit(wanted, active))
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

// checkSize fails if the file's layout can't hold that much, so that nothing is copied in vain.
func (f *File) checkSize(ctx context.Context, size int64) error {
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	return f.n.alone(ctx, needAlone(f), func(s *session.Session) error { return f.n.checkEnd(ctx, s, size) })
}

// copyReservations reserves for the donor what fallocate has reserved for the file.
func (f *File) copyReservations(ctx context.Context, donor *File, of data.ChangeID) error {
	f.e.mon.Lock()
	reservations := objects.NewReservations(f.n.data.UsedByObjects())
	f.e.mon.Unlock()
	for {
		var start, end, runs int64
		err := f.WithObjects(ctx, func(c *objects.Client, file objects.File) (err error) {
			runs++
			start, end, err = reservations.Next(ctx, c, file)
			return err
		})
		switch {
		case !f.isStill(of), runs > 1: // a second run has passed over a range
			return errKeepsChanging
		case err != nil || start >= end:
			return err
		}
		if err := donor.Allocate(ctx, Space{Offset: start, Length: end - start, Reserve: true}, 0); err != nil {
			return err
		}
	}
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
