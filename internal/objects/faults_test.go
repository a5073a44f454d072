package objects_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

var basic = layout.Layout{Distribution: layout.Basic}

// writing starts a write of text to the first server.
func (x *fixture) writing(ctx context.Context, text string) (wait func() error) {
	f := x.file(basic)
	return background(func() ([]objects.State, error) { return x.write(ctx, f, 0, []byte(text)) })
}

// wrote checks that the write succeeds, and that its text can be read.
func (x *fixture) wrote(wait func() error, text string) {
	x.t.Helper()
	x.must(nil, wait())
	got := make([]byte, len(text))
	if x.must(x.read(x.t.Context(), x.file(basic), 0, got)); string(got) != text {
		x.t.Errorf("read %q, want %q", got, text)
	}
}

func TestWaitsThroughARestartWithoutTheMetadataServer(t *testing.T) {
	x := newFixture(t, 1, patience)
	s := x.servers[0]
	arrived, wait := s.hang(), x.writing(t.Context(), "data")
	<-arrived
	x.metaDown.Store(true)
	s.stop()
	eventually(t, "the map is fetched again", func() bool { return x.fetches.Load() > 1 })
	s.before(nil)
	x.start(s, s.socket)
	x.wrote(wait, "data")
	if s.mu.Lock(); s.attempt == 0 {
		t.Error("the write was repeated under its old attempt number")
	}
	s.mu.Unlock()
}

func TestFollowsAServerThatDiedSilently(t *testing.T) {
	x := newFixture(t, 1, patience)
	s := x.servers[0]
	arrived, wait := s.hang(), x.writing(t.Context(), "data")
	<-arrived
	s.before(nil)
	x.start(s, x.listen())
	x.version.Add(1)
	x.wrote(wait, "data")
}

func TestFollowsServersThatSwapAddresses(t *testing.T) {
	x := newFixture(t, 2, patience)
	x.wrote(x.writing(t.Context(), "old"), "old")
	a, b := x.servers[0], x.servers[1]
	a.stop()
	b.stop()
	first, second := a.socket, b.socket
	x.start(a, second)
	x.start(b, first)
	x.version.Add(1)
	x.wrote(x.writing(t.Context(), "new"), "new")
}

func TestStaleMapIsFetchedAgain(t *testing.T) {
	x := newFixture(t, 1, patience)
	x.wrote(x.writing(t.Context(), "old"), "old")
	x.version.Add(1)
	x.servers[0].before(func(_ context.Context, req request) error {
		if req.GetAccess().GroupEpoch != 2 {
			return wire.Failf(wire.CodeStaleMap, "stale map")
		}
		return nil
	})
	x.wrote(x.writing(t.Context(), "new"), "new")
}

func TestMapIsFetchedOnlyWhenTooOld(t *testing.T) {
	x := newFixture(t, 3, patience)
	for _, version := range []uint64{1, 1, 2, 1, 2} {
		x.version.Store(max(x.version.Load(), version))
		ids, err := x.Servers(t.Context(), []uint32{3, 1}, version)
		if err != nil || !slices.Equal(ids, []layout.ServerID{3, 1}) || x.fetches.Load() != int64(x.version.Load()) {
			t.Fatalf("version %d: got %v, %v after %d fetches", version, ids, err, x.fetches.Load())
		}
	}
	if _, err := x.Servers(t.Context(), []uint32{9}, 2); !errors.Is(err, syscall.EIO) {
		t.Errorf("an unknown group gave %v", err)
	}
}

func TestAbandonedWriteCannotLandLate(t *testing.T) {
	x := newFixture(t, 2, patience)
	s, late := x.servers[0], make(chan request, 1)
	s.before(func(ctx context.Context, req request) error {
		late <- req
		<-ctx.Done()
		return ctx.Err()
	})
	ctx, cancel := context.WithCancel(t.Context())
	wait := x.writing(ctx, "old")
	abandoned := <-late
	cancel()
	if err := wait(); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	s.before(nil)
	x.must(x.Stat(t.Context(), x.file(layout.Layout{})))
	if _, err := s.serve(t.Context(), abandoned, func() {}); wire.CodeOf(err) != wire.CodeStaleAttempt {
		t.Errorf("the abandoned write got %v", err)
	}
	other := x.servers[1]
	if other.mu.Lock(); other.attempt != 0 {
		t.Error("another server's changes were voided")
	}
	other.mu.Unlock()
}

func TestWhichFailuresReachTheCaller(t *testing.T) {
	for code, reaches := range map[wire.Code]bool{
		wire.CodeSessionLost: true, wire.CodeStaleGeneration: true, wire.Code(syscall.ENOSPC): true,
		wire.CodeStaleAttempt: false, wire.CodeUnavailable: false,
	} {
		x := newFixture(t, 2, patience)
		var failed atomic.Bool
		x.servers[1].before(func(context.Context, request) error {
			if failed.Swap(true) {
				return nil
			}
			return wire.Failf(code, "no")
		})
		states, err := x.write(t.Context(), x.file(layout.Layout{StripeSize: 4096}), 0, make([]byte, 5000))
		want, wantCode := []objects.State{{Length: 4096}, {Index: 1, Length: 904}}, wire.Code(0)
		if reaches {
			want, wantCode = want[:1], code
		}
		if wire.CodeOf(err) != wantCode || !slices.Equal(states, want) {
			t.Errorf("code %d: got %v, %v", code, states, err)
		}
	}
}

func TestTimeoutNamesTheCause(t *testing.T) {
	for cause, breakIt := range map[string]func(*fixture){
		"no answer in time": func(x *fixture) { x.servers[0].hang() },
		"still starting": func(x *fixture) {
			x.servers[0].before(func(context.Context, request) error { return wire.Failf(wire.CodeUnavailable, "still starting") })
		},
		"is I/O server 2": func(x *fixture) {
			x.servers[0].stop()
			x.start(x.servers[1], x.servers[0].socket)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			x := newFixture(t, 2, time.Second)
			breakIt(x)
			var waits []func() error
			for range 40 { // more than may be in flight
				waits = append(waits, x.writing(t.Context(), "data"))
			}
			named := false
			for _, wait := range waits {
				err := wait()
				if wire.CodeOf(err) != wire.Code(syscall.EIO) || !strings.Contains(err.Error(), "I/O server 1") {
					t.Fatalf("got %v", err)
				}
				named = named || strings.Contains(err.Error(), cause)
			}
			if !named {
				t.Error("no error names the cause")
			}
		})
	}
}

func TestTimeoutWithoutAMap(t *testing.T) {
	x := newFixture(t, 1, 100*time.Millisecond)
	x.metaDown.Store(true)
	if err := x.writing(t.Context(), "data")(); !errors.Is(err, syscall.EIO) || !strings.Contains(err.Error(), "metadata server") {
		t.Errorf("got %v", err)
	}
}

func TestCloseEndsCalls(t *testing.T) {
	x := newFixture(t, 1, time.Hour)
	arrived, wait := x.servers[0].hang(), x.writing(t.Context(), "data")
	<-arrived
	x.Close()
	for _, err := range []error{wait(), x.writing(t.Context(), "more")()} {
		if !errors.Is(err, syscall.EIO) || !strings.Contains(err.Error(), "closed") {
			t.Errorf("got %v", err)
		}
	}
}

func TestQueuedRequestFollowsItsGroup(t *testing.T) {
	x := newFixture(t, 2, patience)
	arrived := x.servers[0].hang()
	for range 32 {
		x.writing(t.Context(), "stuck")
		<-arrived
	}
	f := x.file(basic)
	f.Inode.Groups[0] = movingGroup
	wait := background(func() ([]objects.State, error) { return x.write(t.Context(), f, 0, []byte("moved")) })
	eventually(t, "the map is fetched again", func() bool { return x.fetches.Load() > 1 })
	x.version.Add(1)
	x.must(nil, wait())
}

func TestAttemptsCatchUpWithAnEarlierClient(t *testing.T) {
	x := newFixture(t, 1, patience)
	x.servers[0].attempt = 3
	x.wrote(x.writing(t.Context(), "data"), "data")
}
