package session

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// A fake is a metadata server, and the Holder and Tracker of its one client.
type fake struct {
	*Client
	sessions atomic.Uint64
	// next has the answers to polls. One that is nil says that the session is lost.
	next   chan *wire.PollReply
	events chan string
	// interrupting holds up the answers to withdrawals.
	interrupting sync.WaitGroup
	// remove answers the one change that the server knows.
	remove func(*wire.RemoveRequest) error
}

func (f *fake) Recall(_ *Session, r *wire.Recall)             { f.events <- fmt.Sprint("recall ", r.Ino) }
func (f *fake) Lost()                                         { f.events <- "lost" }
func (f *fake) Read([]*wire.AccessTime)                       { f.events <- "read" }
func (f *fake) Opened(uint64)                                 {}
func (f *fake) Restored()                                     { f.events <- "restored" }
func (f *fake) Begin(proto.Message)                           { f.events <- "begin" }
func (f *fake) AwaitEarlier(context.Context, time.Time) error { return nil }
func (f *fake) End(proto.Message)                             { f.events <- "end" }

func (f *fake) Reclaim() ([]*wire.Held, []*wire.Lock, []*wire.LockWait) {
	return slices.Repeat([]*wire.Held{{Ino: 2}}, reclaimBatch+1), []*wire.Lock{{}}, nil
}

func start(t *testing.T, remove func(*wire.RemoveRequest) error) *fake {
	f, key := &fake{next: make(chan *wire.PollReply), events: make(chan string, 100), remove: remove}, auth.Generate()
	server := rpc.NewServer(rpc.ServerConfig{Key: key, Identity: rpc.Identity{Cluster: "fake"}})
	rpc.Handle(server, wire.OpenSession, func(context.Context, *wire.OpenSessionRequest) (*wire.OpenSessionReply, error) {
		id := f.sessions.Add(1)
		return &wire.OpenSessionReply{Cluster: "fake", Session: id, Seq: 100 * id, Timeout: int64(time.Hour)}, nil
	})
	rpc.Handle(server, wire.Poll, func(ctx context.Context, _ *wire.PollRequest) (*wire.PollReply, error) {
		select {
		case reply := <-f.next:
			if reply == nil {
				return nil, errLost
			}
			return reply, nil
		case <-time.After(10 * time.Millisecond):
			return &wire.PollReply{}, nil
		}
	})
	rpc.Handle(server, wire.Reclaim, func(_ context.Context, req *wire.ReclaimRequest) (*wire.Empty, error) {
		f.events <- fmt.Sprint("reclaim ", len(req.Leases), len(req.Locks), req.Last)
		return &wire.Empty{}, nil
	})
	rpc.Handle(server, wire.Interrupt, func(context.Context, *wire.Caller) (*wire.Empty, error) {
		f.events <- "interrupt"
		f.interrupting.Wait()
		return &wire.Empty{}, nil
	})
	rpc.Handle(server, wire.Remove, func(_ context.Context, req *wire.RemoveRequest) (*wire.ChangeReply, error) {
		return &wire.ChangeReply{}, f.remove(req)
	})
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(l) }) // a failure shows in the calls
	t.Cleanup(func() { server.Close(); serving.Wait() })

	mon := monitor.New(time.Minute)
	f.Client, err = Dial(t.Context(), mon, Config{
		Addr: l.Addr().String(), Key: key, Timeout: time.Minute, Log: zap.NewNop(),
		Counters: func() *wire.Counters { return nil }, Holder: f, Changes: f,
	})
	if err != nil {
		t.Fatal(err)
	}
	f.Start()
	t.Cleanup(func() { mon.Stop(); f.Close(nil); mon.Join() })
	return f
}

var errLost = wire.Failf(wire.CodeSessionLost, "no such session")

func (f *fake) expect(t *testing.T, events ...string) {
	t.Helper()
	for _, want := range events {
		select {
		case got := <-f.events:
			if got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		case <-time.After(time.Minute):
			t.Fatalf("%q never came", want)
		}
	}
}

func (f *fake) await(t *testing.T) (s *Session, base uint64) {
	t.Helper()
	f.mon.Lock()
	defer f.mon.Unlock()
	s, err := f.Await(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return s, f.Base()
}

func (f *fake) change(ctx context.Context) error {
	f.mon.Lock()
	defer f.mon.Unlock()
	req := &wire.RemoveRequest{Caller: &wire.Caller{}}
	apply := func(*wire.ChangeReply) { f.events <- fmt.Sprint("apply in ", req.Caller.Session) }
	_, err := Change[*wire.RemoveRequest, *wire.ChangeReply]{Ordinary, wire.Remove, req, req.Caller, nil, apply, nil}.Send(ctx, f.Client)
	return err
}

func TestSessionOutlivesARestartButNotAnEviction(t *testing.T) {
	f := start(t, nil)
	first, _ := f.await(t)
	f.next <- &wire.PollReply{Recalls: []*wire.Recall{{Ino: 9}}}
	f.expect(t, "recall 9")

	f.next <- &wire.PollReply{Reclaim: 150}
	f.expect(t, "reclaim 8192 0 false", "reclaim 1 0 false", "reclaim 0 1 false", "reclaim 0 0 true")
	if s, base := f.await(t); s != first || base != 150 {
		t.Errorf("after the restart: session %d and base %d", s.ID, base)
	}

	f.next <- nil
	f.expect(t, "lost")
	if s, base := f.await(t); !first.Ended() || s.ID != 2 || base != 200 {
		t.Errorf("after the eviction: session %d and base %d", s.ID, base)
	}
}

func TestRefusedChangeIsSentInTheNextSession(t *testing.T) {
	f := start(t, func(req *wire.RemoveRequest) error {
		if req.Caller.Session == 1 {
			return errLost
		}
		return nil
	})
	if err := f.change(t.Context()); err != nil {
		t.Fatal(err)
	}
	f.expect(t, "begin", "end", "lost", "begin", "end", "apply in 2")
}

func TestAbandonedChangeStillReachesTheCache(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	returned, numbers := make(chan struct{}), make(chan uint64, 2)
	f := start(t, func(req *wire.RemoveRequest) error {
		numbers <- req.Caller.Number
		cancel()
		<-returned
		return nil
	})
	err := f.change(ctx)
	if close(returned); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	f.expect(t, "begin", "interrupt", "end", "apply in 1")
	if first, second := <-numbers, <-numbers; first != second {
		t.Errorf("request %d was repeated as %d", first, second)
	}
}

func TestNoChangeOvertakesOneThatWasGivenUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	returned := make(chan struct{})
	f := start(t, func(*wire.RemoveRequest) error {
		cancel()
		<-returned
		return nil
	})
	f.interrupting.Add(1)
	err := f.change(ctx)
	if close(returned); !errors.Is(err, context.Canceled) {
		t.Errorf("the first change gave %v", err)
	}
	f.expect(t, "begin", "interrupt")
	brief, stop := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer stop()
	if err := f.change(brief); !errors.Is(err, context.DeadlineExceeded) || len(f.events) > 0 {
		t.Errorf("the second change was sent, and gave %v", err)
	}
	f.interrupting.Done()
	if err := f.change(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestCallsFailAfterShutdown(t *testing.T) {
	f := start(t, nil)
	f.mon.Lock()
	defer f.mon.Unlock()
	last := f.Shutdown()
	if _, err := f.Await(t.Context()); !errors.Is(err, rpc.ErrClosed) || last.ID != 1 {
		t.Errorf("got %v after session %d", err, last.ID)
	}
}
