package meta

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/folder"
)

// startTwoNamespaces returns a site, and a view of it whose clients and commands go to a second namespace.
func startTwoNamespaces(t *testing.T) (first, second *site) {
	first = newSite(t)
	first.more = []string{""}
	first.startAll(2)
	view := *first
	view.addr = first.more[0]
	return first, &view
}

func TestTwoNamespacesShareTheIOServersAndNothingElse(t *testing.T) {
	t.Parallel()
	a, b := startTwoNamespaces(t)
	a.turnOffTrash()
	ctx, inA, inB := t.Context(), a.dial(), b.dial()
	twoCopies := layout.Layout{StripeSize: 4096, Copies: 2}
	ofA, ofB := a.put(inA, "/same", 100<<10, twoCopies), b.put(inB, "/same", 200<<10, twoCopies)
	a.put(inA, "/only-a", 100<<10, twoCopies)
	if _, err := inB.Stat(ctx, "/only-a"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the second namespace sees a file of the first: %v", err)
	}

	// The root folders have the same inode number, but neither locks nor quotas in common.
	lock := func(s *site) error {
		opened, err := rpc.Call(ctx, s.pool(), wire.OpenSession, &wire.OpenSessionRequest{})
		s.ok(err)
		caller := &wire.Caller{Session: opened.Session}
		_, err = rpc.Call(ctx, s.pool(), wire.SetLock, &wire.LockRequest{Caller: caller, Lock: &wire.Lock{Ino: wire.RootIno, Type: wire.LockType_LOCK_TYPE_WRITE}})
		return err
	}
	if a.ok(errors.Join(lock(a), lock(b))); !errors.Is(lock(b), syscall.EAGAIN) {
		t.Error("a lock does not hold within its namespace")
	}
	_, err := rpc.Call(ctx, b.pool(), wire.SetQuota, &wire.SetQuotaRequest{Subject: &wire.QuotaSubject{Uid: uint32(os.Getuid())}, MaxFiles: new(int64(1))})
	a.ok(errors.Join(err, inA.Mkdir(ctx, "/new", 0o755)))
	if err := inB.Mkdir(ctx, "/new", 0o755); !errors.Is(err, syscall.EDQUOT) {
		t.Errorf("past its quota, the second namespace gave %v", err)
	}

	// Neither takes the other's objects for strays, and a removal deletes only its own.
	a.wantFsck(repairing)
	b.wantFsck(repairing)
	info, err := inB.Stat(ctx, "/same")
	a.ok(err)
	nameOfB := info.Sys().(*syscall.Stat_t).Ino
	owner := a.ownerOf(&wire.Object{Ino: nameOfB, Group: a.groupOf(nameOfB)})
	if owner.Ownership != ownerLive {
		t.Errorf("an I/O server is told %v of an object of the second namespace", owner)
	}
	removed := a.at("only-a").Child.ObjectIno()
	a.ok(inA.Remove(ctx, "/only-a"))
	a.eventually("the removed file's objects to go", func() bool { return len(a.objectFiles(removed)) == 0 })

	// Both come through a restart with their sessions, a restore, and the loss of a server.
	a.restartMeta()
	a.wantFile(inA, "/same", ofA)
	b.wantFile(inB, "/same", ofB)
	a.restore(a.backup())
	a.awaitUp(2)
	var restored uint64
	a.db.Locked(func() { restored = a.cluster.Super().RestoredIno })
	if n, err := a.namespaces[1].files.Inodes.Stored(nameOfB); err != nil || n.Version < restored {
		t.Errorf("the restore has left a file of the second namespace as %v: %v", n, err)
	}
	a.io[1].stop()
	a.removeLost(2)
	a.wantFile(a.dial(), "/same", ofA)
	b.wantFile(b.dial(), "/same", ofB)
}

// groupOf returns the group of the first object of a file in the second namespace.
func (s *site) groupOf(ino uint64) uint32 {
	n, err := s.namespaces[1].files.Inodes.Stored(ino)
	s.ok(err)
	return n.Groups[0]
}

func TestServerRefusesToLeaveANamespaceOut(t *testing.T) {
	t.Parallel()
	s, _ := startTwoNamespaces(t)
	s.stopMeta()
	f, err := folder.Open(s.dir, folder.Meta)
	s.ok(err)
	defer f.Close()
	l := s.listen(&s.addr)
	defer l.Close()
	if _, err := Start(Config{Folder: f, Key: s.key, Log: s.logger()}, l); err == nil || !strings.Contains(err.Error(), "more namespaces") {
		t.Errorf("got %v", err)
	}
}
