package engine

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/verifier"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// large is a length that no inline file has.
const large = 100_000

// syncHeld starts a sync, and returns once the server has it. finish lets it end.
func syncHeld(t *testing.T, io *fakeIO, f *File) (finish func(error) error) {
	arrived, release := io.holdNextSync()
	done := make(chan error, 1)
	go func() { done <- f.Sync(t.Context()) }()
	<-arrived
	return func(err error) error {
		release(err)
		return <-done
	}
}

func TestNoSyncConfirmsLostWrites(t *testing.T) {
	config, ctx := startCluster(t), t.Context()
	// Each case has a file with a write that is not synced, and returns the results
	// of the syncs that must fail.
	for name, run := range map[string]func(*fakeIO, *File) []error{
		"two at once": func(io *fakeIO, f *File) []error {
			io.cutPower(extent.Span{})
			finish := syncHeld(t, io, f)
			return []error{f.Sync(ctx), finish(nil)}
		},
		"two at once on two descriptors": func(io *fakeIO, f *File) []error {
			other := must(f.e.Open(ctx, f.Ino(), os.O_RDONLY))
			io.cutPower(extent.Span{})
			finish := syncHeld(t, io, other)
			return []error{f.Sync(ctx), finish(nil)}
		},
		"one that waits while another reports the loss": func(io *fakeIO, f *File) []error {
			finish := syncHeld(t, io, f)
			fill(t, f, 0, 1)
			io.cutPower(extent.Span{})
			return []error{f.Sync(ctx), finish(nil)}
		},
		"a write during a sync": func(io *fakeIO, f *File) []error {
			finish := syncHeld(t, io, f)
			fill(t, f, 0, 1)
			check(t, finish(nil))
			io.cutPower(extent.Span{})
			return []error{f.Sync(ctx)}
		},
		"a sync that fails for another reason": func(io *fakeIO, f *File) []error {
			io.cutPower(extent.Span{})
			if err := syncHeld(t, io, f)(syscall.ENOSPC); !errors.Is(err, syscall.ENOSPC) {
				t.Errorf("the first sync gave %v", err)
			}
			return []error{f.Sync(ctx)}
		},
		"a write after the power cut": func(io *fakeIO, f *File) []error {
			io.cutPower(extent.Span{})
			fill(t, f, 0, 1)
			return []error{f.Sync(ctx)}
		},
		"a close and another client's open": func(io *fakeIO, f *File) []error {
			check(t, f.Close(ctx))
			check(t, must(dial(t, config).Open(ctx, f.Ino(), os.O_RDWR)).Close(ctx))
			io.cutPower(extent.Span{})
			return []error{must(f.e.Open(ctx, f.Ino(), os.O_RDWR)).Sync(ctx)}
		},
		"a migration of what was left": func(io *fakeIO, f *File) []error {
			io.cutPower(extent.Span{})
			must(f.e.Layouts.Migrate(ctx, wire.RootIno, f.Ino(), layout.Layout{StripeSize: 2 << 20}))
			return []error{f.Sync(ctx)}
		},
	} {
		e := dial(t, config)
		io, f := fakeIOFor(t, e), create(t, e, name)
		fill(t, f, 0, large)
		for i, err := range run(io, f) {
			if !errors.Is(err, verifier.ErrLost) {
				t.Errorf("%s: sync %d gave %v", name, i+1, err)
			}
		}
		if err := must(e.Open(ctx, f.Ino(), os.O_RDWR)).Sync(ctx); err != nil {
			t.Errorf("%s: the loss was reported again: %v", name, err)
		}
	}
}
