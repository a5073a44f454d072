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
	onSend  func()
	closed  bool
	pins    int
	changed monitor.Signal
	inode   Inode
}

func (f *fake) Await(context.Context) (*session.Session, error) { return &session.Session{}, nil }
func (f *fake) AwaitRenewal(d time.Duration)                    { f.mon.Unlocked(func() { time.Sleep(d) }) }
func (f *fake) Ino() uint64                                     { return 7 }
func (f *fake) State() (bool, error)                            { return f.closed, nil }
func (f *fake) Changed() *monitor.Signal                        { return &f.changed }
func (f *fake) Locks() *Inode                                   { return &f.inode }
func (f *fake) Pin() func()                                     { f.pins++; return func() { f.pins-- } }

func (f *fake) SendLock(_ context.Context, _ *session.Session, req *wire.LockRequest, apply func(*wire.LockReply)) (reply *wire.LockReply, repeat bool, err error) {
	f.requests = append(f.requests, strings.TrimPrefix(req.Action.String(), "LOCK_ACTION_")+" "+strings.TrimPrefix(req.Lock.Type.String(), "LOCK_TYPE_"))
	if f.onSend != nil {
		f.onSend()
	}
	if len(f.failures) > 0 {
		err, f.failures = f.failures[0], f.failures[1:]
		return nil, wire.CodeOf(err) == wire.CodeSessionLost, err
	}
	apply(&wire.LockReply{})
	return &wire.LockReply{}, false, nil
}

func (f *fake) flock(t *testing.T, kind wire.LockType, wait bool, want error) {
	t.Helper()
	if err := f.Set(t.Context(), f, locks.Lock{Owner: locks.Owner{ID: 1, Flock: true}, Type: kind, End: locks.EndOfFile}, wait); !errors.Is(err, want) {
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
