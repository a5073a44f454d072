package intents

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
	"github.com/pfs/pfs/internal/wire"
)

// A fake is a log with its server and its cache. It lists what they are asked to do.
type fake struct {
	*Log
	session *session.Session
	calls   []string
	err     error
}

func withLog(t *testing.T, test func(*testing.T, *fake)) {
	synctest.Test(t, func(t *testing.T) {
		mon, f := monitor.New(time.Minute), &fake{session: &session.Session{ID: 1}}
		f.Log = NewLog(mon, f, f)
		defer mon.Join()
		defer mon.Stop()
		mon.Lock()
		defer mon.Unlock()
		test(t, f)
	})
}

func (f *fake) Current() *session.Session { return f.session }
func (f *fake) Pin(uint64)                {}
func (f *fake) Show(*wire.View)           {}
func (f *fake) Settle(ino uint64)         { f.calls = append(f.calls, fmt.Sprint("settle ", ino)) }
func (f *fake) LoseContent(ino uint64)    { f.calls = append(f.calls, fmt.Sprint("lose ", ino)) }

func (f *fake) ApplyIntents(_ context.Context, _ *session.Session, req *wire.ApplyIntentsRequest, _ time.Time) (*wire.ApplyIntentsReply, error) {
	f.calls = append(f.calls, fmt.Sprintf("send %d-%d", req.First, req.First+uint64(len(req.Intents))-1))
	f.mon.Unlocked(func() { time.Sleep(time.Millisecond) })
	return &wire.ApplyIntentsReply{}, f.err
}

func (f *fake) commit(ino uint64, promised bool, bytes int) *Entry {
	intent := &wire.Intent{Change: &wire.Intent_Commit{Commit: &wire.CommitRequest{Data: make([]byte, bytes)}}}
	return f.Append(intent, promised, &wire.Inode{Ino: ino})
}

func (f *fake) pass(d time.Duration) { f.mon.Unlocked(func() { time.Sleep(d) }) }

func (f *fake) want(t *testing.T, err error, calls string) {
	t.Helper()
	if got := strings.Join(f.calls, ", "); got != calls || err != nil {
		t.Errorf("the calls were %q, want %q; the error is %v", got, calls, err)
	}
	f.calls = nil
}

func TestWhatFailedIsSentAgainUnderItsNumbers(t *testing.T) {
	withLog(t, func(t *testing.T, f *fake) {
		f.commit(7, true, 0)
		if f.err = syscall.EIO; f.Flush(t.Context(), time.Time{}) == nil || !f.Pending(7) {
			t.Error("an intent that got no answer counts as durable")
		}
		f.err = nil
		f.commit(7, true, 0)
		f.want(t, f.Flush(t.Context(), time.Time{}), "send 1-1, send 1-2, settle 7")
		f.commit(8, true, 0)
		f.want(t, f.FlushInode(t.Context(), 7, time.Time{}), "")
		f.want(t, f.FlushInode(t.Context(), 8, time.Time{}), "send 3-3, settle 8")
	})
}

func TestNothingOvertakesAnIntentThatIsHeld(t *testing.T) {
	withLog(t, func(t *testing.T, f *fake) {
		f.commit(7, true, 0)
		release := f.Hold(f.commit(8, true, 0))
		f.commit(9, true, 0)
		if err := f.Flush(t.Context(), time.Now().Add(time.Second)); !errors.Is(err, monitor.ErrTimeout) {
			t.Errorf("the flush gave %v", err)
		}
		f.want(t, nil, "send 1-1, settle 7")
		release()
		f.want(t, f.Flush(t.Context(), time.Time{}), "send 2-3, settle 8, settle 9")
	})
}

func TestTheLogIsSentUnasked(t *testing.T) {
	withLog(t, func(t *testing.T, f *fake) {
		f.commit(7, true, 0)
		for _, calls := range []string{"", "send 1-1, settle 7"} {
			f.SendIfDue(time.Now())
			f.pass(sendAfter)
			f.want(t, nil, calls)
		}
		for range 3 {
			f.commit(8, true, maxMessage/3)
		}
		f.pass(sendAfter)
		f.want(t, nil, "send 2-3, send 4-4, settle 8")
	})
}

func TestEachDescriptorReportsALostLogOnce(t *testing.T) {
	withLog(t, func(t *testing.T, f *fake) {
		first, second := f.Failures.Open(), f.Failures.Open()
		awaited := f.commit(7, false, 0)
		f.Lose()
		if err := f.Await(t.Context(), awaited, time.Time{}); !errors.Is(err, syscall.EIO) {
			t.Errorf("the wait for a lost intent gave %v", err)
		}
		f.want(t, f.Sync(t.Context(), &first), "lose 7, settle 7")
		f.commit(8, true, 0)
		f.Lose()
		later := f.Failures.Open()
		for _, cursor := range []*Cursor{&later, &first, &second} {
			if once, twice := f.Sync(t.Context(), cursor), f.Sync(t.Context(), cursor); !errors.Is(once, syscall.EIO) || twice != nil {
				t.Errorf("two syncs gave %v and %v", once, twice)
			}
		}
		last := f.Failures.Open()
		f.commit(9, true, 0)
		f.want(t, f.Sync(t.Context(), &last), "lose 8, settle 8, send 1-1, settle 9")
	})
}
