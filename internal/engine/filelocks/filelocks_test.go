package filelocks

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/namespace/locks"
	"github.com/pfs/pfs/internal/wire"
)

// A fake is a server that grants every request but those that it has a failure for, and
// the file that is locked.
type fake struct {
	*Manager
	failures []error // for the next requests
	requests []string
	// onSend runs before a request is answered.
	onSend func()
	// abandoned is the last request that failed with context.Canceled.
	abandoned   session.LockChange
	writeFailed bool
	closed      bool
	pins        int
	changed     monitor.Signal
	inode       Inode
}

func (f *fake) Await(context.Context) (*session.Session, error) { return &session.Session{}, nil }
func (f *fake) AwaitRenewal(d time.Duration)                    { f.mon.Unlocked(func() { time.Sleep(d) }) }
func (f *fake) Ino() uint64                                     { return 7 }
func (f *fake) State() (bool, error)                            { return f.closed, nil }
func (f *fake) Changed() *monitor.Signal                        { return &f.changed }
func (f *fake) Locks() *Inode                                   { return &f.inode }
func (f *fake) Pin() func()                                     { f.pins++; return func() { f.pins-- } }

func (f *fake) WriteFailed() bool { return f.writeFailed }

func (f *fake) SendLock(_, _ context.Context, _ *session.Session, change session.LockChange) (outcome session.LockOutcome, err error) {
	req := change.Request
	f.requests = append(f.requests, strings.TrimPrefix(req.Action.String(), "LOCK_ACTION_")+" "+strings.TrimPrefix(req.Lock.Type.String(), "LOCK_TYPE_"))
	if f.onSend != nil {
		f.onSend()
	}
	if len(f.failures) > 0 {
		err, f.failures = f.failures[0], f.failures[1:]
		if outcome.Unknown = errors.Is(err, context.Canceled); outcome.Unknown {
			f.abandoned = change
		}
		outcome.Repeat = wire.CodeOf(err) == wire.CodeSessionLost
		return outcome, err
	}
	outcome.Reply = &wire.LockReply{}
	change.Apply(outcome.Reply)
	return outcome, nil
}

// unlockAndGo is an unlock whose caller has been killed.
func (f *fake) unlockAndGo(t *testing.T) {
	t.Helper()
	ctx, kill := context.WithCancel(t.Context())
	kill()
	sent := len(f.requests)
	err := f.Set(ctx, ctx, f, locks.Lock{Owner: locks.Owner{ID: 1, Flock: true}, End: locks.EndOfFile}, nil)
	if f.mon.Unlocked(synctest.Wait); !errors.Is(err, context.Canceled) || len(f.requests) != sent {
		t.Errorf("the unlock gave %v, and sent %q", err, f.requests[sent:])
	}
}

func (f *fake) flock(t *testing.T, kind wire.LockType, wait bool, want error) {
	t.Helper()
	var waiter func() wire.Waiter
	if wait {
		waiter = func() wire.Waiter { return wire.Waiter_WAITER_EXEMPT }
	}
	if err := f.Set(t.Context(), t.Context(), f, locks.Lock{Owner: locks.Owner{ID: 1, Flock: true}, Type: kind, End: locks.EndOfFile}, waiter); !errors.Is(err, want) {
		t.Errorf("%v gave %v, want %v", kind, err, want)
	}
}

func TestRequestsAndWhatIsHeldAfterThem(t *testing.T) {
	const read, write, unlock = wire.LockType_LOCK_TYPE_READ, wire.LockType_LOCK_TYPE_WRITE, wire.LockType_LOCK_TYPE_UNLOCK
	for name, c := range map[string]struct {
		run      func(*testing.T, *fake)
		requests string
		held     int
	}{
		"an unlock of nothing": {func(t *testing.T, f *fake) { f.flock(t, unlock, false, nil) }, "", 0},
		"a refusal": {func(t *testing.T, f *fake) {
			f.failures = []error{syscall.EAGAIN}
			f.flock(t, write, false, syscall.EAGAIN)
		}, "TRY WRITE", 0},
		"a wait through a lost session": {func(t *testing.T, f *fake) {
			f.failures = []error{syscall.EAGAIN, wire.Failf(wire.CodeSessionLost, "lost")}
			f.flock(t, write, true, nil)
		}, "TRY WRITE, WAIT WRITE, WAIT WRITE", 1},
		"a change of type": {func(t *testing.T, f *fake) {
			f.flock(t, read, false, nil)
			f.flock(t, write, false, nil)
		}, "TRY READ, TRY UNLOCK, TRY WRITE", 1},
		"a lock after an unlock that fails": {func(t *testing.T, f *fake) {
			f.flock(t, read, false, nil)
			f.failures = []error{syscall.EIO, syscall.EIO}
			f.flock(t, unlock, false, syscall.EIO)
			f.flock(t, write, false, nil)
		}, "TRY READ, TRY UNLOCK, TRY UNLOCK, TRY UNLOCK, TRY WRITE", 1},
		"a grant after the close": {func(t *testing.T, f *fake) {
			f.onSend = func() { f.closed = true }
			f.flock(t, write, false, nil)
			f.flock(t, write, false, syscall.EBADF)
		}, "TRY WRITE, TRY UNLOCK", 0},
		"a grant after its caller has died": {func(t *testing.T, f *fake) {
			f.failures = []error{context.Canceled}
			f.flock(t, write, false, context.Canceled)
			f.unlockAndGo(t)
			f.abandoned.Apply(&wire.LockReply{})
			f.abandoned.Resolved(&wire.LockReply{})
		}, "TRY WRITE, TRY UNLOCK", 0},
		"an unlock after a write that was given up": {func(t *testing.T, f *fake) {
			f.flock(t, write, false, nil)
			f.writeFailed = true
			f.unlockAndGo(t)
			f.writeFailed = false
			f.changed.Fire()
		}, "TRY WRITE, TRY UNLOCK", 0},
		"the loss of the session": {func(t *testing.T, f *fake) {
			f.flock(t, write, false, nil)
			f.LoseAll(func(ino uint64) { f.requests = append(f.requests, fmt.Sprint("lost ", ino)) })
		}, "TRY WRITE, lost 7", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			mon, f := monitor.New(time.Minute), new(fake)
			f.Manager = NewManager(mon, f)
			defer mon.Join()
			defer mon.Stop()
			mon.Lock()
			defer mon.Unlock()
			c.run(t, f)
			mon.Unlocked(synctest.Wait)
			if got := strings.Join(f.requests, ", "); got != c.requests || len(f.Reclaim()) != c.held || f.pins != 0 {
				t.Errorf("%s: sent %q, and has %d locks and %d pins", name, got, len(f.Reclaim()), f.pins)
			}
		})
	}
}
