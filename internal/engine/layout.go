package engine

import (
	"context"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/engine/data"
	"github.com/pfs/pfs/internal/engine/layouts"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/verifier"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// KeyHolder is the uid of a caller who has all the rights of the client's key.
const KeyHolder = layouts.KeyHolder

// layoutClient is an Engine as a [layouts.Client].
type layoutClient Engine

func (c *layoutClient) Enter(ino uint64) layouts.Inode {
	return (*layoutOwner)((*Engine)(c).enter(ino))
}

func (c *layoutClient) OpenSource(ctx context.Context, ino uint64) (layouts.Source, error) {
	f, err := (*Engine)(c).open(ctx, ino, syscall.O_RDONLY, true)
	return sourceFile{f}, err
}

func (c *layoutClient) CreateDonor(ctx context.Context, dir uint64, l *layout.Layout) (uint64, error) {
	attr, err := (*Engine)(c).Create(ctx, Name{Dir: dir}, Spec{Mode: syscall.S_IFREG | 0o600, Layout: l, donor: true})
	return attr.Ino, err
}

// layoutOwner is a node as a [layouts.Inode].
type layoutOwner node

func (o *layoutOwner) Meta() *wire.Inode  { return o.lease.Meta() }
func (o *layoutOwner) MapVersion() uint64 { return o.lease.MapVersion() }
func (o *layoutOwner) Inline() bool       { return o.data.Inline() }
func (o *layoutOwner) Leave()             { o.e.leave((*node)(o)) }

func (o *layoutOwner) Refresh(ctx context.Context) error {
	err := (*node)(o).awaitIntents(ctx)
	if err == nil {
		_, err = (*node)(o).attr(ctx)
	}
	return err
}

func (o *layoutOwner) SetLayout(ctx context.Context, method wire.Method[*wire.SetLayoutRequest, *wire.ChangeReply], req *wire.SetLayoutRequest) error {
	n, change := (*node)(o), changeOf(o.e, method, req, nil)
	attr, err := n.attr(ctx)
	if err != nil {
		return err
	}
	if attr.Type() != syscall.S_IFREG || n.lease.Meta().Parity != nil { // which nobody is writing
		_, err = change.Send(ctx, o.e.meta)
		return err
	}
	return n.alone(ctx, needAlone(nil), func(s *session.Session) error {
		if err := n.data.Writer.Save(ctx, s); err != nil {
			return err
		}
		return changeAlone(ctx, n, s, change)
	})
}

func (o *layoutOwner) Convert(ctx context.Context, req *wire.ConvertRequest) (*wire.ConvertReply, error) {
	req.Caller, req.Ino = &wire.Caller{}, o.lease.Ino()
	return session.Ask(ctx, o.e.meta, wire.Convert, req, req.Caller)
}

// sourceFile is a File as a [layouts.Source]. Its methods take the mutex, as do those of donorFile.
type sourceFile struct{ *File }

func (f sourceFile) Settle(ctx context.Context) (data.ChangeID, error) {
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	if _, err := f.n.lease.Use(ctx, leases.Need{File: &f.handle, Want: wire.Want_WANT_CACHE, Alone: true}); err != nil {
		return data.ChangeID{}, err
	}
	defer f.n.lease.Done()
	return f.n.changeID(), nil
}

func (f sourceFile) ChangeID() data.ChangeID {
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	return f.n.changeID()
}

func (f sourceFile) ReadAt(ctx context.Context, p []byte, off int64) (int, error) {
	return f.Read(ctx, p, off, 0)
}

func (f sourceFile) Reservations() *objects.Reservations {
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	return objects.NewReservations(f.n.data.UsedByObjects())
}

func (f sourceFile) OpenDonor(ctx context.Context, ino uint64) (layouts.Donor, error) {
	losses, err := f.e.objects.WatchLosses(ctx)
	if err != nil {
		return nil, err
	}
	donor, err := f.e.Open(ctx, ino, syscall.O_RDWR)
	return donorFile{donor, f.File, losses}, err
}

// donorFile is a File as a [layouts.Donor].
type donorFile struct {
	*File
	source *File
	losses objects.LossWatch
}

func (d donorFile) CheckSize(ctx context.Context, size int64) error {
	d.e.mon.Lock()
	defer d.e.mon.Unlock()
	return d.n.alone(ctx, needAlone(d.File), func(s *session.Session) error { return d.n.checkEnd(ctx, s, size) })
}

func (d donorFile) WriteAt(ctx context.Context, p []byte, off int64) error {
	_, err := d.Write(ctx, p, off, 0)
	return err
}

func (d donorFile) Extend(ctx context.Context, size int64) error {
	_, err := d.e.SetAttr(ctx, d.Ino(), d.File, &wire.AttrChange{Size: &size})
	return err
}

func (d donorFile) Reserve(ctx context.Context, off, length int64) error {
	return d.Allocate(ctx, Space{Offset: off, Length: length, Reserve: true}, 0)
}

func (d donorFile) Sync(ctx context.Context) error {
	err := d.File.Sync(ctx)
	d.e.mon.Lock()
	defer d.e.mon.Unlock()
	if err == nil && d.losses.Lost(d.n.lease.Meta().Groups) {
		return verifier.ErrLost
	}
	return err
}

func (d donorFile) Swap(ctx context.Context, copied data.ChangeID) error {
	e, f := d.e, d.source
	e.mon.Lock()
	defer e.mon.Unlock()
	// Nobody else knows of the donor, so holding it keeps nobody waiting.
	return d.n.alone(ctx, needAlone(d.File), func(first *session.Session) error {
		return f.n.alone(ctx, needAlone(f), func(s *session.Session) error {
			if s != first || f.n.changeID() != copied {
				return layouts.ErrKeepsChanging
			}
			if err := errors.Join(f.n.data.Writer.Save(ctx, s), d.n.data.Writer.Save(ctx, s)); err != nil {
				return err
			}
			req := &wire.SwapRequest{Caller: &wire.Caller{}, Ino: f.Ino(), Donor: d.Ino()}
			return changeAlone(ctx, f.n, s, changeOf(e, wire.Swap, req, func(*wire.ChangeReply) {
				for _, n := range []*node{f.n, d.n} {
					n.data.DropContent()
					n.reweigh()
				}
			}))
		})
	})
}
