package keys

import (
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

func TestAUsersWhiteoutsAreItsOwn(t *testing.T) {
	r := newRig(t)
	bob := r.session(r.issue(bobUID))
	shared := bob.lookup("shared").Inode.Ino
	device := &wire.CreateRequest{Caller: bob.caller(), Name: name(shared, "old"), Mode: syscall.S_IFCHR, Rdev: 1, Whiteout: true}
	expect.Error(t, "a real device", call(t, bob.pool, wire.Create.Op, device), syscall.EPERM)
	device.Rdev = 0
	check(t, call(t, bob.pool, wire.Create.Op, device))
	rename := &wire.RenameRequest{Caller: bob.caller(), From: device.Name, To: name(shared, "new"), Whiteout: &wire.Whiteout{Uid: aliceUID, Gid: teamGID}}
	left := get(rpc.Call(t.Context(), bob.pool, wire.RenameWithWhiteout, rename))(t).Whiteout.Inode
	expect.Equal(t, "the owner and group", [2]uint32{left.Uid, left.Gid}, [2]uint32{bobUID, bobUID})
}
