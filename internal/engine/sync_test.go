package engine

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"time"
)

func TestOnlySyncForgetsALostWrite(t *testing.T) {
	e, ctx := dial(t, startCluster(t)), t.Context()
	f := create(t, e, "f")
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	setSolo := func(solo bool) {
		e.mu.Lock()
		defer e.mu.Unlock()
		f.n.solo = solo
		f.n.changed.fire()
	}
	for name, before := range map[string]func() error{
		"a write": func() error { _, err := f.Write(ctx, []byte("x"), 0, 0); return err },
		"a sync that gives up": func() error {
			// While another call has the file to itself, the sync has to wait.
			setSolo(true)
			defer setSolo(false)
			return f.Sync(cancelled)
		},
	} {
		must(f.Write(ctx, []byte("x"), 0, 0))
		e.mu.Lock()
		f.n.fail(syscall.ENOSPC)
		f.n.edits.since = time.Time{} // so that only a Sync saves it
		e.mu.Unlock()
		first := before()
		if second, third := f.Sync(ctx), f.Sync(ctx); first == nil || !errors.Is(second, syscall.ENOSPC) || third != nil {
			t.Errorf("%s gave %v, and two syncs then %v and %v", name, first, second, third)
		}
	}
}
