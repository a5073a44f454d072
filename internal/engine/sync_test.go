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
	setAlone := func(alone bool) {
		e.mon.Lock()
		defer e.mon.Unlock()
		if alone {
			must(f.n.lease.Use(ctx, needAlone(f)))
		} else {
			f.n.lease.Done()
		}
	}
	for name, before := range map[string]func() error{
		"a write": func() error { _, err := f.Write(ctx, []byte("x"), 0, 0); return err },
		"a sync that gives up": func() error {
			// While another call has the file to itself, the sync has to wait.
			setAlone(true)
			defer setAlone(false)
			return f.Sync(cancelled)
		},
	} {
		must(f.Write(ctx, []byte("x"), 0, 0))
		e.mon.Lock()
		f.n.files.Fail(syscall.ENOSPC)
		f.n.data.Writer.Schedule() // so that only a Sync saves it
		e.mon.Unlock()
		first := before()
		if second, third := f.Sync(ctx), f.Sync(ctx); first == nil || !errors.Is(second, syscall.ENOSPC) || third != nil {
			t.Errorf("%s gave %v, and two syncs then %v and %v", name, first, second, third)
		}
	}
}
