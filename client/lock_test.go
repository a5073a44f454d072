package client_test

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/client"
)

func TestLocksBelongToTheOpenFile(t *testing.T) {
	a, b := twoClients(t)
	ctx := t.Context()
	holder, sibling, remote := open(t, a, "file", create), open(t, a, "file", create), open(t, b, "file", create)
	want := func(what string, want bool) func(bool, error) {
		return func(got bool, err error) {
			t.Helper()
			if got != want || err != nil {
				t.Errorf("%s: got %v, %v", what, got, err)
			}
		}
	}
	check(t, errors.Join(holder.Lock(ctx, client.ReadLock), holder.LockRange(ctx, client.WriteLock, 10, 10)))
	for _, f := range []*client.File{sibling, remote} {
		want("a write lock beside a read lock", false)(f.TryLock(ctx, client.WriteLock))
		want("a second read lock", true)(f.TryLock(ctx, client.ReadLock))
		want("the last locked byte", false)(f.TryLockRange(ctx, client.ReadLock, 19, 1))
		want("all after it", true)(f.TryLockRange(ctx, client.WriteLock, 20, 0))
		check(t, errors.Join(f.Unlock(), f.UnlockRange(0, 0)))
	}
	check(t, holder.UnlockRange(10, 5))
	want("the unlocked half", true)(remote.TryLockRange(ctx, client.WriteLock, 0, 15))
	check(t, sibling.Close())
	want("after another file's Close", false)(remote.TryLockRange(ctx, client.WriteLock, 0, 0))
	check(t, holder.Close())
	want("the range after Close", true)(remote.TryLockRange(ctx, client.WriteLock, 0, 0))
	want("the file after Close", true)(remote.TryLock(ctx, client.WriteLock))

	wantError(t, remote.Lock(ctx, 0), fs.ErrInvalid)
	wantError(t, remote.LockRange(ctx, client.ReadLock, -1, 1), fs.ErrInvalid)
	wantError(t, remote.UnlockRange(math.MaxInt64, 2), fs.ErrInvalid)
}

func TestWaitForALockEnds(t *testing.T) {
	a, b := twoClients(t)
	holder := open(t, a, "file", create)
	check(t, holder.Lock(t.Context(), client.WriteLock))
	waitUntil := func(end func(*client.File, context.CancelFunc)) error {
		f, result := open(t, b, "file", create), make(chan error)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		before, _ := b.Messages()
		go func() { result <- f.Lock(ctx, client.ReadLock) }()
		eventually(t, "the call waits", func() bool { sent, _ := b.Messages(); return sent >= before+2 })
		end(f, cancel)
		return <-result
	}
	wantError(t, waitUntil(func(_ *client.File, cancel context.CancelFunc) { cancel() }), context.Canceled)
	wantError(t, waitUntil(func(f *client.File, _ context.CancelFunc) { check(t, f.Close()) }), fs.ErrClosed)
	check(t, waitUntil(func(*client.File, context.CancelFunc) { check(t, holder.Unlock()) }))
}

func TestLockGuardsACounter(t *testing.T) {
	a, b := twoClients(t)
	check(t, a.WriteFile(t.Context(), "counter", []byte{0}, 0o644))
	var all errgroup.Group
	for _, c := range []*client.Client{a, b, a, b} {
		f, p := open(t, c, "counter", create), make([]byte, 1)
		all.Go(func() (err error) {
			for i := 0; i < 25 && err == nil; i++ {
				err = errors.Join(f.LockRange(t.Context(), client.WriteLock, 0, 1), errorOf(f.ReadAt(p, 0)))
				p[0]++
				err = errors.Join(err, errorOf(f.WriteAt(p, 0)), f.UnlockRange(0, 1))
			}
			return err
		})
	}
	check(t, all.Wait())
	wantContent(t, b, "counter", []byte{100})
}

// The cycle outlasts the 3 s after which one of threads would count as a deadlock.
func TestCycleOfWaitsIsNoDeadlock(t *testing.T) {
	t.Parallel()
	a, b := twoClients(t)
	files := []*client.File{open(t, a, "file", create), open(t, b, "file", create)}
	for i, f := range files {
		check(t, f.LockRange(t.Context(), client.WriteLock, int64(i), 1))
	}
	var waits errgroup.Group
	for i, f := range files {
		waits.Go(func() error {
			return errors.Join(f.LockRange(t.Context(), client.WriteLock, int64(1-i), 1), f.UnlockRange(0, 0))
		})
	}
	time.Sleep(4 * time.Second)
	check(t, files[0].UnlockRange(0, 1))
	check(t, waits.Wait())
}
