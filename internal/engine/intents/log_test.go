package intents

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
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
	session  *session.Session
	calls    []string
	err      error
	predicts bool
	reply    *wire.ApplyIntentsReply
}

func withLog(t *testing.T, test func(*testing.T, *fake)) {
	synctest.Test(t, func(t *testing.T) {
		mon, f := monitor.New(time.Minute), &fake{session: &session.Session{ID: 1}, reply: &wire.ApplyIntentsReply{}}
		f.Log = NewLog(mon, f, f)
		defer mon.Join()
		defer mon.Stop()
		mon.Lock()
		defer mon.Unlock()
		test(t, f)
	})
}

func (f *fake) Current() *session.Session       { return f.session }
func (f *fake) Pin(uint64)                      {}
func (f *fake) Unpin(ino uint64)                { f.calls = append(f.calls, fmt.Sprint("settle ", ino)) }
func (f *fake) Predict(_ uint64, n *wire.Inode) { f.predicts = n != nil }
func (f *fake) LoseContent(ino uint64)          { f.calls = append(f.calls, fmt.Sprint("lose ", ino)) }

// Show takes any view for a sign that the metadata has gone back in time.
func (f *fake) Show(view *wire.View) {
	f.calls = append(f.calls, fmt.Sprint("show ", view.Inode.Ino))
	f.lose()
}

func (f *fake) ApplyIntents(_ context.Context, _ *session.Session, req *wire.ApplyIntentsRequest, _ time.Time) (*wire.ApplyIntentsReply, error) {
	f.calls = append(f.calls, fmt.Sprintf("send %d-%d", req.First, req.First+uint64(len(req.Intents))-1))
	f.mon.Unlocked(func() { time.Sleep(time.Millisecond) })
	return f.reply, f.err
}

func (f *fake) commit(ino uint64, bytes int) *Entry {
	intent := &wire.Intent{Change: &wire.Intent_Commit{Commit: &wire.CommitRequest{Data: make([]byte, bytes)}}}
	return f.Append(&Prediction{intent, []*wire.Inode{{Ino: ino}}})
}

func (f *fake) lose() {
	f.session.End()
	f.Lose()
	f.session = &session.Session{ID: f.session.ID + 1}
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
		f.commit(7, 0)
		if f.err = syscall.EIO; f.Flush(t.Context(), time.Time{}) == nil || !f.Pending(7) {
			t.Error("an intent that got no answer counts as durable")
		}
		f.err = nil
		f.commit(7, 0)
		f.want(t, f.Flush(t.Context(), time.Time{}), "send 1-1, send 1-2, settle 7")
		f.commit(8, 0)
		f.want(t, f.AwaitInode(t.Context(), 7, time.Time{}), "")
		f.want(t, f.AwaitInode(t.Context(), 8, time.Time{}), "send 3-3, settle 8")
	})
}

func TestNothingOvertakesAnIntentThatIsHeld(t *testing.T) {
	withLog(t, func(t *testing.T, f *fake) {
		f.commit(7, 0)
		release := f.Hold(f.commit(8, 0))
		f.commit(9, 0)
		if err := f.Flush(t.Context(), time.Now().Add(time.Second)); !errors.Is(err, monitor.ErrTimeout) {
			t.Errorf("the flush gave %v", err)
		}
		f.want(t, nil, "send 1-1, settle 7")
		release()
		f.want(t, f.Flush(t.Context(), time.Time{}), "send 2-3, settle 8, settle 9")
	})
}

func TestAReplyThatEndsItsSessionLeavesNothingToTheNext(t *testing.T) {
	withLog(t, func(t *testing.T, f *fake) {
		f.reply = &wire.ApplyIntentsReply{Views: []*wire.View{{Inode: &wire.Inode{Ino: 7}}, {Inode: &wire.Inode{Ino: 8}}}, Loan: &wire.Loan{First: 10, End: 20}}
		f.commit(7, 0)
		f.want(t, f.Flush(t.Context(), time.Time{}), "send 1-1, settle 7, show 7")
		if f.Numbers.Resume(); f.Numbers.Ready() {
			t.Error("the new session would give out numbers that were lent to the old one")
		}
	})
}

// In each case the first waiter is the one to send, and gives up. The second has no deadline, and only a
// whole timeout would wake it unasked.
func TestAWaiterThatGivesUpHandsOn(t *testing.T) {
	for name, hinder := range map[string]func(*fake, *Entry, context.CancelFunc){
		"as a hold is released": func(f *fake, first *Entry, cancel context.CancelFunc) {
			release := f.Hold(first)
			f.pass(time.Second)
			cancel()
			release()
		},
		"after its message has failed": func(f *fake, _ *Entry, _ context.CancelFunc) {
			f.err = syscall.EIO
			f.pass(1500 * time.Microsecond)
			f.err = nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			withLog(t, func(t *testing.T, f *fake) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				first, second := f.commit(7, 0), f.commit(8, 0)
				f.mon.Background(func() { _ = f.awaitExit(ctx, first, time.Time{}) })
				f.mon.Background(func() {
					f.pass(time.Microsecond)
					_ = f.awaitExit(t.Context(), second, time.Time{})
				})
				hinder(f, first, cancel)
				if f.pass(time.Second); !second.durable || f.waiters != 0 {
					t.Errorf("the calls were %q, and %d still wait", f.calls, f.waiters)
				}
			})
		})
	}
}

func TestTheLogIsSentUnasked(t *testing.T) {
	withLog(t, func(t *testing.T, f *fake) {
		f.commit(7, 0)
		for _, calls := range []string{"", "send 1-1, settle 7"} {
			f.SendIfDue(time.Now())
			f.pass(sendAfter)
			f.want(t, nil, calls)
		}
		for range 3 {
			f.commit(8, maxMessage/3)
		}
		f.pass(sendAfter)
		f.want(t, nil, "send 2-3, send 4-4, settle 8")
	})
}

func TestEachDescriptorReportsALostLogOnce(t *testing.T) {
	withLog(t, func(t *testing.T, f *fake) {
		first, second := f.Failures.Open(), f.Failures.Open()
		f.mon.Background(f.lose)
		if err := f.Commit(t.Context(), &wire.CommitRequest{}, &wire.Inode{Ino: 7}, time.Time{}); !errors.Is(err, session.ErrEvicted) {
			t.Errorf("the wait for a lost commit gave %v", err)
		}
		f.want(t, f.Sync(t.Context(), first, f.mon.Deadline()), "send 1-1, lose 7, settle 7")
		f.commit(8, 0)
		f.mon.Background(f.lose)
		if err := f.Flush(t.Context(), time.Time{}); !errors.Is(err, ErrLost) {
			t.Errorf("a request behind a lost change may go ahead: %v", err)
		}
		later := f.Failures.Open()
		for _, cursor := range []Cursor{later, first, second} {
			if once, twice := f.Sync(t.Context(), cursor, f.mon.Deadline()), f.Sync(t.Context(), cursor, f.mon.Deadline()); !errors.Is(once, syscall.EIO) || twice != nil {
				t.Errorf("two syncs gave %v and %v", once, twice)
			}
		}
		last := f.Failures.Open()
		f.commit(9, 0)
		f.want(t, f.Sync(t.Context(), last, f.mon.Deadline()), "send 1-1, lose 8, settle 8, send 1-1, settle 9")
	})
}

func TestAPredictionEndsWithItsOwnIntent(t *testing.T) {
	withLog(t, func(t *testing.T, f *fake) {
		f.commit(7, 0)
		f.mon.Background(func() { _ = f.Commit(t.Context(), &wire.CommitRequest{}, &wire.Inode{Ino: 7}, time.Time{}) })
		if err := f.Flush(t.Context(), time.Time{}); err != nil || f.predicts || !f.Pending(7) {
			t.Errorf("with a later commit pending (%v), the prediction stands: %v; the error is %v", f.Pending(7), f.predicts, err)
		}
		f.pass(time.Second)
	})
}

func TestASyncWaitsForEarlierSyncsOnly(t *testing.T) {
	withLog(t, func(t *testing.T, f *fake) {
		end, began := f.Syncs.Begin(), time.Now()
		f.mon.Background(func() {
			f.Syncs.Begin()
			f.pass(time.Second)
			end()
		})
		if err := f.Sync(t.Context(), f.Failures.Open(), f.mon.Deadline()); err != nil || time.Since(began) != time.Second {
			t.Errorf("the sync gave %v after %v", err, time.Since(began))
		}
	})
}

// The fake's messages take a millisecond, and each writer needs a fraction of that between two.
func TestBusyWritersShareEachSlowMessage(t *testing.T) {
	const rounds = 100
	for writers, want := range map[int]time.Duration{1: 1200 * time.Microsecond, 8: 1250 * time.Microsecond} {
		withLog(t, func(t *testing.T, f *fake) {
			var all sync.WaitGroup
			began := time.Now()
			for w := range writers {
				all.Go(func() {
					f.mon.Lock()
					defer f.mon.Unlock()
					for range rounds {
						f.pass(200*time.Microsecond - time.Duration(w)*20*time.Microsecond)
						if err := f.awaitExit(t.Context(), f.commit(uint64(w), 0), time.Time{}); err != nil {
							t.Error(err)
						}
					}
				})
			}
			f.mon.Unlocked(all.Wait)
			if took := time.Since(began) / rounds; took > want || f.waiters != 0 {
				t.Errorf("with %d writers a change took %v, want %v, and %d still count as waiting", writers, took, want, f.waiters)
			}
		})
	}
}
