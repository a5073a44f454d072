package engine

import (
	"context"
	"errors"
	"syscall"
	"testing"
)

func TestOnlySyncForgetsALostWrite(t *testing.T) {
	e, ctx := dial(t, startCluster(t)), t.Context()
	f := create(t, e, "f")
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	for name, before := range map[string]func() error{
		"a write":              func() error { _, err := f.Write(ctx, []byte("x"), 0, 0); return err },
		"a sync that gives up": func() error { return f.Sync(cancelled) },
	} {
		must(f.Write(ctx, []byte("x"), 0, 0))
		e.mu.Lock()
		f.n.fail(syscall.ENOSPC)
		e.mu.Unlock()
		first := before()
		if errors.Is(first, syscall.ENOSPC) && name != "a write" {
			continue // the write had been saved already, so there was nothing to give up on
		}
		if second, third := f.Sync(ctx), f.Sync(ctx); first == nil || !errors.Is(second, syscall.ENOSPC) || third != nil {
			t.Errorf("%s gave %v, and two syncs then %v and %v", name, first, second, third)
		}
	}
}
