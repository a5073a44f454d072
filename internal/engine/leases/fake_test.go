package leases

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
)

const (
	none      = wire.Lease_LEASE_NONE
	hold      = wire.Lease_LEASE_HOLD
	read      = wire.Lease_LEASE_READ
	exclusive = wire.Lease_LEASE_EXCLUSIVE
)

// A fake is one inode with its server, its owner and the kernel. It lists what they are asked to do.
// The monitor's mutex guards it, so the methods that are called without the mutex take it.
type fake struct {
	Inode
	session       *session.Session
	calls         []string
	lastSeq, base uint64

	files, writers   int
	dirty, failed    bool
	commitErr        error
	restartsInCommit bool
	awaitErr         error
	onDropPages      func() // runs once, with the mutex
}

func withInode(t *testing.T, test func(*testing.T, *fake)) {
	synctest.Test(t, func(t *testing.T) {
		mon, f := monitor.New(time.Minute), &fake{session: &session.Session{ID: 1}}
		m := NewManager(mon, Config{Server: f, Log: zap.NewNop(), Failures: new(logonce.Set[string])})
		m.SetKernel(fakeKernel{f: f})
		m.Init(&f.Inode, 7, f)
		defer mon.Join()
		defer mon.Stop()
		mon.Lock()
		defer mon.Unlock()
		test(t, f)
	})
}

func view(lease wire.Lease, seq, version uint64) *wire.View {
	return &wire.View{Inode: &wire.Inode{Ino: 7, Mode: syscall.S_IFREG, Nlink: 1, Version: version}, Lease: lease, Seq: seq}
}

func (f *fake) grant(lease wire.Lease) {
	f.lastSeq++
	f.Install(view(lease, f.lastSeq, 1), time.Now())
}

// recall starts to answer a recall, and returns once that has ended or has to wait.
func (f *fake) recall(keep wire.Lease) {
	f.lastSeq++
	s, recall := f.session, &wire.Recall{Keep: keep, Seq: f.lastSeq}
	f.m.mon.Background(func() { f.m.Report(s, f.BeginRecall(s, recall).Finish(recall)) })
	f.settle()
}

func (f *fake) settle() { f.m.mon.Unlocked(synctest.Wait) }

func (f *fake) note(format string, lease wire.Lease) {
	f.calls = append(f.calls, fmt.Sprintf(format, strings.TrimPrefix(lease.String(), "LEASE_")))
}

func (f *fake) wantCalls(t *testing.T, want string) {
	t.Helper()
	if got := strings.Join(f.calls, ", "); got != want {
		t.Errorf("the calls were %q, want %q", got, want)
	}
	f.calls = nil
}

func (f *fake) Await(context.Context) (*session.Session, error) { return f.session, f.awaitErr }
func (f *fake) Current() *session.Session                       { return f.session }
func (f *fake) Base() uint64                                    { return f.base }

func (f *fake) Lose(s *session.Session) {
	s.End()
	f.calls, f.session = append(f.calls, "lose"), &session.Session{ID: s.ID + 1}
	f.m.LoseAll(slices.Values([]*Inode{&f.Inode}))
}

func (f *fake) Release(req *wire.ReleaseRequest) error {
	f.m.mon.Lock()
	defer f.m.mon.Unlock()
	f.note("release to %s", req.Leases[0].Lease)
	return nil
}

func (f *fake) Fetch(context.Context, *wire.AcquireRequest) error {
	f.calls = append(f.calls, "fetch")
	f.grant(exclusive)
	return nil
}

func (f *fake) Opens() (files, writers int) { return f.files, f.writers }
func (f *fake) Path() string                { return "/fake" }
func (f *fake) Running() bool               { return false }
func (f *fake) AwaitIntents() error         { return nil }
func (f *fake) Restate()                    {}
func (f *fake) Activate()                   {}
func (f *fake) LacksInline() bool           { return false }
func (f *fake) Invalidate()                 { f.calls = append(f.calls, "invalidate") }
func (f *fake) DropNames()                  { f.calls = append(f.calls, "names") }
func (f *fake) Size() int64                 { return 0 }
func (f *fake) Quiesce() bool               { return true }
func (f *fake) WriteFailed() bool           { return f.failed }

func (f *fake) PrepareCommit() *wire.CommitRequest {
	if !f.dirty {
		return nil
	}
	return &wire.CommitRequest{}
}

func (f *fake) Commit(_ *session.Session, req *wire.CommitRequest) error {
	f.note("commit to %s", req.Release.Lease)
	if f.restartsInCommit {
		f.m.Reclaim(&f.Inode)
	}
	return f.commitErr
}

type fakeKernel struct {
	NoKernel
	f *fake
}

func (k fakeKernel) DropAttrs(uint64) {
	k.f.m.mon.Lock()
	defer k.f.m.mon.Unlock()
	k.f.calls = append(k.f.calls, "attrs")
}

func (k fakeKernel) DropPages(_ uint64, off, _ int64) {
	k.f.m.mon.Lock()
	defer k.f.m.mon.Unlock()
	k.f.calls = append(k.f.calls, fmt.Sprint("pages from ", off))
	if hook := k.f.onDropPages; hook != nil {
		k.f.onDropPages = nil
		hook()
	}
}

func (f *fake) use(t *testing.T, nd Need) {
	t.Helper()
	if _, err := f.Use(t.Context(), nd); err != nil {
		t.Error(err)
	}
}
