package keys

import (
	"os"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

func TestSetgidNeedsTheGroup(t *testing.T) {
	r := newRig(t)
	check(t, r.admin.WriteFile(t.Context(), "/f", nil, 0o755))
	check(t, r.admin.Chown(t.Context(), "/f", aliceUID, teamGID))
	check(t, r.admin.Close())
	alice := r.session(r.issue(aliceUID))
	change := &wire.AttrChange{Mode: new(uint32(0o2755)), Gid: new(uint32(teamGID))}
	reply := get(rpc.Call(t.Context(), alice.pool, wire.SetAttr, &wire.SetAttrRequest{Caller: alice.caller(), Ino: alice.lookup("f").Inode.Ino, Change: change}))(t)
	if mode := reply.Subject.Inode.Mode & 0o7777; mode != 0o755 {
		t.Errorf("the mode is %04o", mode)
	}
}

func TestTheRightToWriteEndsOthersPrivileges(t *testing.T) {
	r := newRig(t)
	ctx := t.Context()
	for _, file := range []string{"/root's", "/hers"} {
		check(t, r.admin.WriteFile(ctx, file, large, 0o600))
	}
	check(t, r.admin.Chown(ctx, "/hers", aliceUID, aliceUID))
	for _, file := range []string{"/root's", "/hers"} {
		check(t, r.admin.Chmod(ctx, file, 0o777|os.ModeSetuid))
		check(t, r.admin.SetXattr(ctx, file, wire.XattrCapability, []byte("some")))
	}
	alice := r.session(r.issue(aliceUID))
	for file, want := range map[string]uint32{"root's": 0o777, "hers": 0o4777} {
		ino := alice.lookup(file).Inode.Ino
		if n := get(alice.open(ino, wire.RightRead))(t).Inode; n.Mode&0o7777 != 0o4777 || !n.HasCapability {
			t.Errorf("%s, opened to read: %v", file, n)
		}
		if n := get(alice.open(ino, wire.RightRead|wire.RightWrite))(t).Inode; n.Mode&0o7777 != want || n.HasCapability {
			t.Errorf("%s, opened to write: %v", file, n)
		}
	}
}

func TestOddFieldsGainAUserNothing(t *testing.T) {
	r := newRig(t)
	check(t, r.admin.WriteFile(t.Context(), "/f", nil, 0o644))
	alice := r.session(r.issue(aliceUID))
	lock := &wire.Lock{Ino: alice.lookup("f").Inode.Ino, Type: wire.LockType_LOCK_TYPE_WRITE}
	expect.Error(t, "a reader's write lock", call(t, alice.pool, wire.SetLock.Op, &wire.LockRequest{Caller: alice.caller(), Lock: lock, Action: 9}), syscall.EACCES)

	create := &wire.CreateRequest{Caller: alice.caller(), Name: name(alice.lookup("shared").Inode.Ino, "f"), Mode: syscall.S_IFREG}
	n := get(rpc.Call(t.Context(), alice.pool, wire.Create, create))(t).Subject.Inode
	commit := &wire.CommitRequest{Caller: alice.caller(), Ino: n.Ino, Spilled: true, Used: make([]int64, len(n.Groups))}
	commit.Used[0] = -1 << 40
	expect.Error(t, "a file that takes less than nothing", call(t, alice.pool, wire.Commit.Op, commit), syscall.EINVAL)
}
