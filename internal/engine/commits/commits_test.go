package commits

import (
	"context"
	"iter"
	"slices"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/engine/icache"
	"github.com/pfs/pfs/internal/engine/intents"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/leases/leasestest"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/verifier"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

// A fake is a client with one unsynced file, which also stands for a folder in which every name leads to it.
type fake struct {
	*leasestest.Client
	intents.Cache
	session.Tracker
	committer *Committer[*fake]
	log       *intents.Log
	lease     leases.Inode
	entry     icache.Entry
	losses    Losses

	durableAtClose, delegated, stalled bool
	onSync                             func() error
}

func withFile(t *testing.T, test func(*testing.T, *fake)) {
	leasestest.Run(t, func(t *testing.T, c *leasestest.Client) {
		f := &fake{Client: c, onSync: func() error { return nil }}
		f.log = intents.NewLog(c.Monitor, f, f)
		f.committer = New(c.Monitor, f, f.log, f, zap.NewNop())
		c.Init(&f.lease, 7)
		f.lease.Install(c.View(&wire.Inode{Ino: 7, Mode: syscall.S_IFREG, Nlink: 1, Version: 1}, wire.Lease_LEASE_EXCLUSIVE), time.Now())
		test(t, f)
	})
}

func (f *fake) did(call string) error {
	f.Note("%s", call)
	return nil
}

func (f *fake) Lease() *leases.Inode                     { return &f.lease }
func (f *fake) Entry() *icache.Entry                     { return &f.entry }
func (f *fake) Losses() *Losses                          { return &f.losses }
func (f *fake) Restate()                                 {}
func (f *fake) Path() string                             { return "/file" }
func (f *fake) DurableAtFsync() bool                     { return !f.durableAtClose }
func (f *fake) Dirty() bool                              { return true }
func (f *fake) Unsynced() bool                           { return true }
func (f *fake) Stalled(*session.Session) bool            { return f.stalled }
func (f *fake) Writers() int                             { return 1 }
func (f *fake) Unreported() []error                      { return []error{syscall.ENOSPC} }
func (f *fake) FetchSize(context.Context) (int64, error) { return 0, nil }
func (f *fake) Save(context.Context) error               { return f.did("save") }
func (f *fake) Sync(context.Context) error               { return f.did("sync") }
func (f *fake) Child(string) (*fake, bool)               { return nil, false }
func (f *fake) FetchChild(_ context.Context, entry string) (*fake, error) {
	return f, f.did("fetch " + entry)
}
func (f *fake) All() iter.Seq[*fake]        { return slices.Values([]*fake{f}) }
func (f *fake) Active() iter.Seq[*fake]     { return f.All() }
func (f *fake) Pin(uint64)                  {}
func (f *fake) Unpin(uint64)                {}
func (f *fake) Predict(uint64, *wire.Inode) {}

func (f *fake) SyncWritten(context.Context, *session.Session) error {
	defer f.Note("synced")
	return f.onSync()
}

func (f *fake) Delegate(_ context.Context, _ *session.Session, _ *fake, req *wire.CommitRequest) (*intents.Entry, error) {
	if !f.delegated {
		return nil, nil
	}
	return f.log.Append(&intents.Prediction{Intent: &wire.Intent{Change: &wire.Intent_Commit{Commit: req}}, Inodes: []*wire.Inode{f.lease.Meta()}}), nil
}

func (f *fake) Send(context.Context, *session.Session, *wire.CommitRequest, time.Time) error {
	return f.did("commit")
}

func (f *fake) ApplyIntents(context.Context, *session.Session, *wire.ApplyIntentsRequest, time.Time) (*wire.ApplyIntentsReply, error) {
	return &wire.ApplyIntentsReply{}, f.did("intents")
}

func (f *fake) commit(t *testing.T) {
	t.Helper()
	expect.NoError(t, f.committer.Commit(t.Context(), f.Current(), f, &wire.CommitRequest{Ino: 7, Ends: []int64{1}}, time.Time{}))
}

func (f *fake) syncClient(t *testing.T) error {
	return f.log.Sync(t.Context(), f.log.Failures.Open(), f.Monitor.Deadline())
}

func TestCommitWaitsForTheSyncOfItsWrites(t *testing.T) {
	for calls, setUp := range map[string]func(*fake){
		"synced, commit, returned":  func(*fake) {},
		"returned, synced, intents": func(f *fake) { f.delegated = true },
		"commit, returned, synced":  func(f *fake) { f.stalled = true },
		"commit, returned":          func(f *fake) { f.durableAtClose = true },
	} {
		withFile(t, func(t *testing.T, f *fake) {
			setUp(f)
			f.onSync = func() error {
				f.Monitor.Unlocked(func() { time.Sleep(3 * orderPatience) })
				return nil
			}
			f.commit(t)
			f.Note("returned")
			expect.NoError(t, f.syncClient(t))
			f.WantCalls(t, calls)
		})
	}
}

func TestFileThatHasLostWritesIsReportedAndReplacesNoOther(t *testing.T) {
	for name, onSync := range map[string]func(*fake) error{
		"its sync fails":          func(*fake) error { return syscall.EIO },
		"another sync finds that": func(f *fake) error { f.losses.Note(verifier.ErrLost); return nil },
	} {
		withFile(t, func(t *testing.T, f *fake) {
			f.onSync = func() error { return onSync(f) }
			f.commit(t)
			expect.Error(t, "the client's sync after "+name, f.syncClient(t), syscall.EIO)
			r, err := PrepareRename(t.Context(), f, f, &wire.RenameRequest{From: &wire.Name{Name: []byte("new")}, To: &wire.Name{}})
			expect.NoError(t, err)
			f.WantCalls(t, "synced, commit, fetch new, save, sync")
			expect.Error(t, "the rename after "+name, r.CheckWhole(), ErrIncomplete)
			f.losses.Emptied()
			expect.NoError(t, r.CheckWhole())
			r.Unpin()
			expect.Equal(t, "pinned", f.entry.Pinned(), false)
		})
	}
}

func TestFileThatIsEmptiedDuringItsSyncHasLostNothing(t *testing.T) {
	withFile(t, func(t *testing.T, f *fake) {
		f.onSync = func() error { return &wire.Error{Code: wire.CodeStaleGeneration} }
		f.commit(t)
		expect.NoError(t, f.syncClient(t))
	})
}

func TestSaveAllNamesWhatItCouldNotSave(t *testing.T) {
	withFile(t, func(t *testing.T, f *fake) {
		f.lease.UseHeld()
		expect.Text(t, f.committer.SaveAll(time.Second).Error(), `may be lost, of 1 files ["/file"]`)
		f.lease.Done()
		expect.Text(t, f.committer.SaveAll(time.Second).Error(), "/file (inode 7): no space")
		f.Pass(0)
		f.WantCalls(t, "release 7:HOLD")
	})
}
