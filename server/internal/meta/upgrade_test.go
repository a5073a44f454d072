package meta

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/store"
)

var errCrash = errors.New("the server has crashed")

// A doomedStore has a label as PostgreSQL does, and crashes at one step of an upgrade.
type doomedStore struct {
	store.Store
	format  *atomic.Uint32
	crashAt string
	crashed atomic.Bool
	// reached is called at each step.
	reached func()
}

func (d *doomedStore) step(name string) error {
	if d.reached(); name == d.crashAt {
		d.crashed.Store(true)
	}
	return d.Held()
}

func (d *doomedStore) Held() error {
	if d.crashed.Load() {
		return errCrash
	}
	return nil
}

func (d *doomedStore) Format() uint32 { return d.format.Load() }

func (d *doomedStore) RaiseFormat(format uint32) error {
	if d.Format() >= format {
		return nil
	}
	if err := d.step("before the store's label"); err != nil {
		return err
	}
	d.format.Store(format)
	return d.step("before the folder's label")
}

func (d *doomedStore) Apply(writes []store.Write, placed func()) error {
	for _, w := range writes {
		if super := new(records.Super); w.Key == tables.Super.Key() && records.Decode(w.Key, w.Value, super) == nil && super.Format == 2 {
			if err := d.step("before the record"); err != nil {
				return err
			}
			return errors.Join(d.Store.Apply(writes, placed), d.step("before the reply"))
		}
	}
	if err := d.Held(); err != nil {
		return err
	}
	return d.Store.Apply(writes, placed)
}

// startAtFirstFormat starts a site on a namespace that states no format, as the first release's.
func startAtFirstFormat(t *testing.T, wrap func(store.Store) store.Store) *site {
	s := startSite(t, 0)
	expect.Equal(t, "the label of a new cluster", s.config.Folder.Format(), wire.NewestFormat)
	s.edit(func(tx *files.Tx) error {
		s.super.Edit(tx.Tx).Format = 0
		tx.CommitState()
		return nil
	})
	s.stopMeta()
	// A label never falls, so the server gets a new folder, and the store stays in the old.
	f, err := folder.Open(s.dir, folder.Meta)
	s.ok(err)
	s.dir, s.openStore = t.TempDir(), func() store.Store {
		db, err := store.OpenLocal(f, s.logger())
		s.ok(err)
		return wrap(db)
	}
	t.Cleanup(func() {
		s.stopMeta()
		s.ok(f.Close())
	})
	s.startAll(2)
	return s
}

func (s *site) finishUpgrade() error {
	_, err := rpc.Call(s.Context(), s.pool(), wire.FinishUpgrade, &wire.FinishUpgradeRequest{Format: 2})
	return err
}

// registerOlder registers a new I/O server as the first release does.
func (s *site) registerOlder() error {
	_, err := rpc.Call(s.Context(), s.pool(), wire.Register, &wire.RegisterRequest{Server: &wire.Server{Folder: "older", Addr: "127.0.0.1:1"}})
	return err
}

func TestUpgradeSurvivesACrashAtEachStep(t *testing.T) {
	t.Parallel()
	// The formats of the store's label, the folder's label and the namespace, and whether it shows as interrupted.
	for step, want := range map[string]string{
		"before the store's label":  "1 1 1 false",
		"before the folder's label": "2 1 1 true",
		"before the record":         "2 2 1 true",
		"before the reply":          "2 2 2 false",
	} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			var format atomic.Uint32
			format.Store(1)
			crashAt := step
			s := startAtFirstFormat(t, func(db store.Store) store.Store {
				return &doomedStore{Store: db, format: &format, crashAt: crashAt, reached: func() {}}
			})
			c, guarded := s.dial(), layout.Layout{MinCopies: 2}
			data := s.put(c, "/f", 100<<10, layout.Layout{Copies: 2})
			expect.Error(t, "a minimum at format 1", c.SetLayout(t.Context(), "/", guarded), syscall.ENOTSUP)
			expect.Text(t, fmt.Sprint(s.finishUpgrade()), errCrash.Error())

			crashAt = ""
			s.stopMeta()
			s.startMeta()
			s.awaitUp(2)
			state, err := rpc.Call(t.Context(), s.pool(), wire.GetUpgrade, &wire.Empty{})
			s.ok(err)
			expect.Equal(t, "the formats", fmt.Sprint(format.Load(), s.config.Folder.Format(), state.Format, state.Interrupted), want)
			if state.Format == 1 {
				expect.Error(t, "a minimum after the crash", c.SetLayout(t.Context(), "/", guarded), syscall.ENOTSUP)
			}
			s.ok(errors.Join(s.finishUpgrade(), s.finishUpgrade(), c.SetLayout(t.Context(), "/", guarded)))
			expect.Equal(t, "the labels", fmt.Sprint(format.Load(), s.config.Folder.Format()), "2 2")
			s.wantFile(s.dial(), "/f", data)
			s.wantClean()
		})
	}
}

func TestNoOlderServerJoinsDuringAnUpgrade(t *testing.T) {
	t.Parallel()
	var format atomic.Uint32
	var s *site
	format.Store(1)
	answers := make(chan error, 2)
	s = startAtFirstFormat(t, func(db store.Store) store.Store {
		return &doomedStore{Store: db, format: &format, reached: func() {
			if len(answers) == 0 && format.Load() == 1 {
				answers <- s.registerOlder()
			}
		}}
	})
	s.ok(s.finishUpgrade())
	expect.Equal(t, "the answer meanwhile", wire.CodeOf(<-answers), wire.CodeUnavailable)
	expect.Equal(t, "the answer afterwards", wire.CodeOf(s.registerOlder()), wire.CodeRefused)
}

func TestOlderClientIsRefusedASwapThatDropsTheMinimum(t *testing.T) {
	t.Parallel()
	s := startSite(t, 2)
	s.put(s.dial(), "/f", 0, layout.Layout{MinCopies: 2})
	ctx, pool, n := t.Context(), s.pool(), s.at("f").Child
	opened, err := rpc.Call(ctx, pool, wire.OpenSession, &wire.OpenSessionRequest{})
	s.ok(err)
	// The client has the file's number from before this server, so it looks no name up.
	caller, dropped := &wire.Caller{Session: opened.Session}, n.Layout.Value()
	dropped.MinCopies = 0
	_, err = rpc.Call(ctx, pool, wire.Acquire, &wire.AcquireRequest{Caller: caller, Ino: n.Ino, Want: wire.Want_WANT_EXCLUSIVE})
	s.ok(err)
	migrate := func() error {
		made, err := rpc.Call(ctx, pool, wire.Create, &wire.CreateRequest{
			Caller: caller, Name: &wire.Name{Dir: wire.RootIno}, Mode: syscall.S_IFREG | 0o600, Layout: wire.FromLayout(dropped),
		})
		s.ok(err)
		_, err = rpc.Call(ctx, pool, wire.Swap, &wire.SwapRequest{Caller: caller, Ino: n.Ino, Donor: made.Subject.Inode.Ino})
		return err
	}
	expect.Error(t, "the first migration", migrate(), syscall.EBUSY)
	s.ok(migrate())
	n = s.at("f").Child
	expect.Equal(t, "the file's minimum", n.Layout.MinCopies, 2)
	s.edit(func(tx *files.Tx) error {
		expect.Equal(t, "its group's minimum", s.cluster.View().Group(n.Groups[0]).MinCopies, 2)
		return nil
	})
}
