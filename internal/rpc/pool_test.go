package rpc

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

func TestCallersShareABoundedPool(t *testing.T) {
	e := newRig(false).start(t).endpoint()
	e.Conns = 3
	p := pool(t, e)
	var callers sync.WaitGroup
	for i := range 16 {
		callers.Go(func() {
			for j := range 50 {
				name := strconv.Itoa(i*100 + j)
				if reply, err := Call(t.Context(), p, echo, &wire.Xattr{Name: []byte(name)}); err != nil || string(reply.Name) != name {
					t.Errorf("sent %s, got %v, %v", name, reply, err)
				}
			}
		})
	}
	callers.Wait()
	if len(p.links) > e.Conns {
		t.Errorf("%d connections", len(p.links))
	}
}

func TestCancelEndsOnlyItsOwnCall(t *testing.T) {
	r := newRig(false).start(t)
	p := pool(t, r.endpoint())
	warm(t, p, 2)
	ctx, cancel := context.WithCancel(t.Context())
	done := r.startBlocked(ctx, p)
	check(t, ping(p))
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) || Temporary(err) {
		t.Errorf("got %v", err)
	}
	if len(p.links) != 1 {
		t.Errorf("%d connections are left, want 1", len(p.links))
	}
	check(t, ping(p))
}

// Each place where a call can wait must yield to each way of ending it.
func TestEveryWaitEnds(t *testing.T) {
	const soon = 20 * time.Millisecond
	r := newRig(false).start(t)
	silent := fake(t, func(socket net.Conn) { _, _ = io.Copy(io.Discard, socket) })
	waits := map[string]func(e Endpoint) *Pool{
		"reply": func(e Endpoint) *Pool { return pool(t, e) },
		"handshake": func(e Endpoint) *Pool {
			e.Addr = silent
			return pool(t, e)
		},
		"turn": func(e Endpoint) *Pool {
			e.Conns = 1
			p := pool(t, e)
			p.slots <- struct{}{}
			return p
		},
	}
	for name, newPool := range waits {
		e := r.endpoint()
		ctx, cancel := context.WithTimeout(t.Context(), soon)
		if _, err := Call(ctx, newPool(e), block, &wire.Empty{}); !errors.Is(err, context.DeadlineExceeded) || Temporary(err) {
			t.Errorf("%s past ctx's deadline: %v", name, err)
		}
		cancel()

		p := newPool(e)
		time.AfterFunc(soon, p.Close)
		if _, err := Call(context.Background(), p, block, &wire.Empty{}); !errors.Is(err, ErrClosed) || Temporary(err) {
			t.Errorf("%s in a closed pool: %v", name, err)
		}

		e.Timeout = soon
		_, err := Call(context.Background(), newPool(e), block, &wire.Empty{})
		wantTemporary(t, err, "no answer in time")
	}
}

func TestTimeoutOfAnEarlierCallDoesNotLinger(t *testing.T) {
	e := newRig(false).start(t).endpoint()
	e.Timeout = time.Minute
	p := pool(t, e)
	check(t, ping(p))
	check(t, p.idle[0].socket.SetDeadline(time.Now().Add(-time.Second)))
	check(t, ping(p))
}

func TestRestartCostsOneTemporaryFailure(t *testing.T) {
	r := newRig(false).start(t)
	p, other := pool(t, r.endpoint()), pool(t, r.endpoint())
	warm(t, p, 5)
	done := r.startBlocked(t.Context(), other)
	r.Close()
	wantTemporary(t, <-done, r.addr)
	wantTemporary(t, ping(other), "connection refused")

	again := newRig(false)
	again.addr = r.addr
	again.start(t)
	wantTemporary(t, ping(p), r.addr)
	check(t, ping(p))
}

func TestSweepClosesOnlyUnusedConnections(t *testing.T) {
	p := pool(t, newRig(false).start(t).endpoint())
	sweep := func(want int) {
		t.Helper()
		p.sweeper.Stop()
		if p.sweep(); len(p.links) != want {
			t.Fatalf("%d connections, want %d", len(p.links), want)
		}
	}
	warm(t, p, 8)
	warm(t, p, 8)
	sweep(8)
	warm(t, p, 5)
	sweep(5)
	sweep(keepIdle)
	check(t, ping(p))
}

func TestRetry(t *testing.T) {
	busy := wire.Failf(wire.CodeUnavailable, "busy")
	attempts := 0
	err := Retry(t.Context(), time.Time{}, func() error {
		if attempts++; attempts < 4 {
			return busy
		}
		return syscall.ENOENT
	})
	if !errors.Is(err, syscall.ENOENT) || attempts != 4 {
		t.Errorf("%v after %d attempts", err, attempts)
	}

	err = Retry(t.Context(), time.Now().Add(10*time.Millisecond), func() error { return busy })
	if Temporary(err) || wire.CodeOf(err) != wire.Code(syscall.EIO) || !strings.Contains(err.Error(), "busy") {
		t.Errorf("past the deadline: %v", err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := Retry(ctx, time.Time{}, func() error { return busy }); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("after ctx ended: %v", err)
	}
}
