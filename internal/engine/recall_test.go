package engine

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/wire"
)

// A lockingKernel can't drop pages before a call that holds them has returned.
type lockingKernel struct {
	leases.NoKernel
	holder func() error
	began  atomic.Bool
	result chan error
}

func (k *lockingKernel) DropPages(uint64, int64, int64) {
	if !k.began.Swap(true) {
		k.result <- k.holder()
	}
}

func TestRecallLetsThroughWhatItWaitsFor(t *testing.T) {
	config := startCluster(t)
	for name, holder := range map[string]func(ctx context.Context, e *Engine, f *File) error{
		"read": func(ctx context.Context, _ *Engine, f *File) error {
			_, err := f.Read(ctx, make([]byte, 4096), 0, Pages)
			return err
		},
		"writeback": func(ctx context.Context, _ *Engine, f *File) error {
			_, err := f.Write(ctx, make([]byte, 4096), 0, Pages)
			return err
		},
		"truncation": func(ctx context.Context, e *Engine, f *File) error {
			_, err := e.SetAttr(ctx, f.Ino(), f, &wire.AttrChange{Size: new(int64(2))})
			return err
		},
		"read after the session is lost": func(ctx context.Context, e *Engine, f *File) error {
			reader := &File{e: e, n: f.n}
			e.mon.Lock()
			e.meta.Lose(e.meta.Current())
			e.mon.Unlock()
			_, err := reader.Read(ctx, make([]byte, 4096), 0, Pages)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			e, other := dial(t, config), dial(t, config)
			f := create(t, e, name)
			must(f.Write(ctx, []byte("data"), 0, 0))
			must(f.Read(ctx, make([]byte, 4096), 0, Pages))
			kernel := &lockingKernel{holder: func() error { return holder(ctx, e, f) }, result: make(chan error, 1)}
			e.SetKernel(kernel)
			_, err := other.GetAttr(t.Context(), f.Ino())
			check(t, <-kernel.result)
			check(t, err)
		})
	}
}
