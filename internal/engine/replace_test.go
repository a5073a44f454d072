package engine

import (
	"errors"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/engine/commits"
	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

func TestFileThatHasLostWritesReplacesNoOther(t *testing.T) {
	config, ctx := startCluster(t), t.Context()
	check(t, dial(t, config).Layouts.Set(ctx, wire.RootIno, KeyHolder, layout.Layout{Durable: layout.DurableAtFsync}, false))
	// Each case makes a new file lose writes. It may try the replacement meanwhile.
	for name, lose := range map[string]func(io *fakeIO, f *File, replace func() error){
		"an eviction while it is open": func(_ *fakeIO, f *File, _ func() error) {
			check(t, f.Sync(ctx))
			must(f.Write(ctx, []byte("new"), 0, 0))
			f.e.mon.Lock()
			defer f.e.mon.Unlock()
			f.e.meta.Lose(f.e.meta.Current())
		},
		"a power cut that its fsync finds": func(io *fakeIO, f *File, _ func() error) {
			fill(t, f, 0, large)
			io.cutPower(extent.Span{})
			if f.Sync(ctx) == nil {
				t.Error("the fsync has succeeded")
			}
		},
		"a power cut that a rename finds before the sync of the close does": func(io *fakeIO, f *File, replace func() error) {
			root := must(f.e.OpenFolder(ctx, wire.RootIno))
			defer root.Close()
			fill(t, f, 0, large)
			io.cutPower(extent.Span{})
			arrived, finish := io.holdNextSync()
			check(t, f.Close(ctx))
			<-arrived
			if replace() == nil {
				t.Error("the first rename has succeeded")
			}
			if finish(nil); !errors.Is(root.Sync(ctx), syscall.EIO) {
				t.Error("an fsync of the folder has vouched for a closed file that has lost writes")
			}
		},
	} {
		e, temp := dial(t, config), name+".new"
		io := fakeIOFor(t, e)
		replace := func() error {
			_, _, err := e.Rename(ctx, Name{wire.RootIno, temp}, Name{wire.RootIno, name}, Replace, nil)
			return err
		}
		check(t, create(t, e, name).Close(ctx))
		lose(io, create(t, e, temp), replace)
		if err := replace(); !errors.Is(err, commits.ErrIncomplete) {
			t.Errorf("after %s, the rename gave %v", name, err)
		}
		_ = e.Close() // it may report the loss
	}
}
