package delegate

import (
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

func TestCacheShowsEachChange(t *testing.T) {
	withRoot(t, layout.DurableAtFsync, func(t *testing.T, f *fake) {
		a, b := f.create(t, "a", false), f.create(t, "b", false)
		expect.Equal(t, "the first inode", a.Ino(), firstLent)
		_, err := f.delegate.Create(t.Context(), f.root, newFile("a"), false)
		expect.Error(t, "a second create", err, syscall.EEXIST)

		moved, other, err := f.delegate.Rename(t.Context(), f.root, f.root, &wire.RenameRequest{From: inRoot("a"), To: inRoot("b")}, func() error { return nil })
		expect.NoError(t, err)
		expect.Equal(t, "the renamed inodes", [2]uint64{moved, other}, [2]uint64{a.Ino(), b.Ino()})
		_, err = f.delegate.Link(t.Context(), f.root, &wire.LinkRequest{Ino: a.Ino(), Name: inRoot("c")})
		expect.NoError(t, err)
		f.remove(t, "b")
		f.chmod(t, a)

		f.wantEntry(t, "a", nil)
		f.wantEntry(t, "b", nil)
		f.wantEntry(t, "c", a)
		expect.Equal(t, "the links", [2]uint32{a.Meta().Nlink, b.Meta().Nlink}, [2]uint32{1, 0})
		expect.Equal(t, "the mode", a.Meta().Mode, syscall.S_IFREG|0o600)
		expect.Equal(t, "the folder's size", f.root.Meta().Size, 1)
		f.WantCalls(t, "")
	})
}

func TestFolderThatIsDurableAtCloseLogsOnlyTheCreateOfAnOpen(t *testing.T) {
	withRoot(t, layout.DurableAtClose, func(t *testing.T, f *fake) {
		expect.Equal(t, "a mknod", f.create(t, "a", false), nil)
		n := f.create(t, "a", true)
		expect.Equal(t, "the file is unborn", n.Delegation().Unborn(), true)
		expect.Equal(t, "a chmod is logged", f.chmod(t, n), false)
		expect.Equal(t, "a removal is logged", f.remove(t, "a"), false)
	})
}

func TestALoanToASessionThatItsReplyHasEndedIsNotTaken(t *testing.T) {
	withRoot(t, layout.DurableAtFsync, func(t *testing.T, f *fake) {
		f.delegate.log.Lose()
		f.between = true
		view := &wire.View{Inode: f.root.Meta(), Delegated: true}
		f.delegate.Learn(&wire.CreateRequest{}, &wire.ChangeReply{Dir: view, Subject: view, Loan: &wire.Loan{First: 1000, End: 2000}})
		expect.Equal(t, "the next session has numbers", f.delegate.log.Numbers.Ready(), false)
	})
}

func TestNothingIsLoggedWhileTheLeaseIsGivenUp(t *testing.T) {
	withRoot(t, layout.DurableAtFsync, func(t *testing.T, f *fake) {
		f.create(t, "a", true)
		f.root.BeginRelease()
		expect.Equal(t, "a create", f.create(t, "b", true), nil)
		expect.Equal(t, "a removal is logged", f.remove(t, "a"), false)
	})
}

func TestIntentWaitsAMomentForARequestInItsFolder(t *testing.T) {
	withRoot(t, layout.DurableAtFsync, func(t *testing.T, f *fake) {
		n, request := f.create(t, "a", true), &wire.RemoveRequest{Name: inRoot("a")}
		f.delegate.Begin(request)
		expect.Equal(t, "a chmod of what it may remove is logged", f.chmod(t, n), false)
		expect.Equal(t, "a create beside a slow request", f.create(t, "b", true), nil)
		f.Monitor.Background(func() {
			f.Monitor.Unlocked(func() { time.Sleep(requestPatience / 2) })
			f.delegate.End(request)
		})
		expect.Equal(t, "a create beside a quick one is logged", f.create(t, "b", true) != nil, true)
	})
}

func TestCreateTakesNoNumberThatIsInUseOrNotLent(t *testing.T) {
	withRoot(t, layout.DurableAtFsync, func(t *testing.T, f *fake) {
		f.Inode(firstLent).Install(f.View(&wire.Inode{Ino: firstLent, Version: 1}, wire.Lease_LEASE_HOLD), time.Now())
		expect.Equal(t, "a create with the number of a file from before a rollback", f.create(t, "a", true), nil)
		expect.Equal(t, "the next inode", f.create(t, "a", true).Ino(), firstLent+1)
		f.create(t, "b", true)
		expect.Equal(t, "a create past the loan", f.create(t, "c", true), nil)
	})
}

func TestRenameThatFailsItsCheckChangesNothing(t *testing.T) {
	withRoot(t, layout.DurableAtFsync, func(t *testing.T, f *fake) {
		a, b := f.create(t, "a", true), f.create(t, "b", true)
		_, _, err := f.delegate.Rename(t.Context(), f.root, f.root, &wire.RenameRequest{From: inRoot("a"), To: inRoot("b")}, func() error { return syscall.EIO })
		expect.Error(t, "the rename", err, syscall.EIO)
		f.wantEntry(t, "a", a)
		f.wantEntry(t, "b", b)
		expect.Equal(t, "the target's links", b.Meta().Nlink, 1)
	})
}

func TestWhatNeedsTheServersAnswerIsNotLogged(t *testing.T) {
	withRoot(t, layout.DurableAtFsync, func(t *testing.T, f *fake) {
		n := f.create(t, "a", true)
		n.dirty = true
		expect.Equal(t, "a chmod ahead of uncommitted changes is logged", f.chmod(t, n), false)
		logged := func(req *wire.CommitRequest) bool {
			req.Ino, req.Change = n.Ino(), &wire.AttrChange{}
			entry, err := f.delegate.Commit(t.Context(), f.Current(), n, req)
			expect.NoError(t, err)
			return entry != nil
		}
		expect.Equal(t, "a plain commit is logged", logged(&wire.CommitRequest{}), true)
		expect.Equal(t, "a release is logged", logged(&wire.CommitRequest{Release: &wire.Held{}}), false)
		expect.Equal(t, "the first write to objects is logged", logged(&wire.CommitRequest{BeginWriting: true}), false)
		expect.Equal(t, "a failed write is logged", logged(&wire.CommitRequest{Failed: true}), false)
		f.Current().End()
		expect.Equal(t, "a commit of a lost session is logged", logged(&wire.CommitRequest{}), false)
	})
}
