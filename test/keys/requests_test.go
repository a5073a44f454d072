package keys

import (
	"io/fs"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

// lastOp is above every method's number.
const lastOp = 255

func TestEveryRequestNeedsAGoodKey(t *testing.T) {
	r := newRig(t)
	keys := map[string]struct {
		key  auth.Key
		says string
	}{
		"no key":                    {auth.Key{}, "another key"},
		"another cluster's key":     {auth.Generate(), "another key"},
		"another cluster's user":    {get(auth.Generate().Issue(auth.User{GIDs: []uint32{0}}))(t), "another key"},
		"a user key that has ended": {get(r.key.Issue(auth.User{GIDs: []uint32{0}, Expires: time.Now().Add(-time.Second)}))(t), "expired"},
	}
	for _, server := range []*wire.Server{nil, r.clusterMap().Servers[0]} {
		asRoot, known := r.pool(r.issue(0), server), 0
		for op := range wire.Op(lastOp) {
			err := call(t, asRoot, op, &wire.Empty{})
			if err != nil && strings.Contains(err.Error(), "does not know request") {
				continue
			}
			known++
			if admin := err != nil && strings.Contains(err.Error(), auth.ErrUserKey.Error()); admin == op.OpenToUsers() {
				t.Errorf("request %d with root's user key: %v", op, err)
			}
			for what, k := range keys {
				if err := call(t, r.pool(k.key, server), op, &wire.Empty{}); wire.CodeOf(err) != wire.CodeRefused || !strings.Contains(err.Error(), k.says) {
					t.Errorf("request %d with %s: %v", op, what, err)
				}
			}
		}
		if known < 10 {
			t.Errorf("the server knows only %d requests", known)
		}
	}
}

func TestEveryRequestHoldsAUserToItsRights(t *testing.T) {
	r := newRig(t)
	ctx, aliceKey, bobKey := t.Context(), r.issue(aliceUID), r.issue(bobUID)
	c := r.dial(aliceKey)
	check(t, c.Mkdir(ctx, "/shared/home", 0o700))
	check(t, c.WriteFile(ctx, "/shared/home/file", large, 0o666))
	check(t, c.WriteFile(ctx, "/shared/private", large, 0o600))
	check(t, c.Close())
	alice, bob := r.session(aliceKey), r.session(bobKey)
	home, hidden := alice.lookup("shared", "home").Inode.Ino, alice.lookup("shared", "home", "file").Inode.Ino
	shared, private := bob.lookup("shared").Inode.Ino, bob.lookup("shared", "private").Inode.Ino
	opened := get(alice.open(private, wire.RightRead|wire.RightWrite))(t)

	m := r.clusterMap()
	object := &wire.Object{Ino: private, Group: opened.Inode.Groups[0], Generation: opened.Inode.Generation}
	var primary *wire.Server
	stolen := &wire.Access{Session: alice.id, MapVersion: m.Version, Capability: opened.Capabilities[0]}
	for _, g := range m.Groups {
		if g.Id == object.Group {
			primary, stolen.GroupEpoch = m.Servers[g.Primary()-1], g.Epoch
		}
	}
	runs := []*wire.Run{{Length: 1, Count: 1}}
	check(t, call(t, r.pool(aliceKey, primary), wire.Read.Op, &wire.ReadRequest{Access: stolen, Object: object, Runs: runs}))

	type attempt struct {
		op   wire.Op
		req  proto.Message
		want syscall.Errno
	}
	as, hers := bob.caller(), alice.caller()
	herJob := get(rpc.Call(ctx, alice.pool, wire.StartDu, &wire.InodeRequest{Ino: home}))(t)
	attempts := []attempt{
		{wire.CloseSession.Op, hers, syscall.EACCES},
		{wire.Interrupt.Op, hers, syscall.EACCES},
		{wire.Poll.Op, &wire.PollRequest{Session: alice.id}, syscall.EACCES},
		{wire.Reclaim.Op, &wire.ReclaimRequest{Session: alice.id}, syscall.EACCES},
		{wire.Inherit.Op, &wire.InheritRequest{Session: alice.id, Last: true}, syscall.EACCES},
		{wire.Release.Op, &wire.ReleaseRequest{Session: alice.id, Leases: []*wire.Held{{Ino: private}}}, syscall.EACCES},
		{wire.Acquire.Op, &wire.AcquireRequest{Caller: hers, Ino: private}, syscall.EACCES},
		{wire.Acquire.Op, &wire.AcquireRequest{Caller: as, Ino: hidden}, syscall.EACCES},
		{wire.Acquire.Op, &wire.AcquireRequest{Caller: as, Ino: private, Rights: wire.RightRead}, syscall.EACCES},
		{wire.Acquire.Op, &wire.AcquireRequest{Caller: as, Ino: private, Want: wire.Want_WANT_WRITE}, syscall.EACCES},
		{wire.SetLock.Op, &wire.LockRequest{Caller: as, Lock: &wire.Lock{Ino: private, Type: wire.LockType_LOCK_TYPE_READ}}, syscall.EACCES},
		{wire.Lookup.Op, &wire.LookupRequest{Caller: as, Name: name(home, "file")}, syscall.EACCES},
		{wire.ReadDir.Op, &wire.ReadDirRequest{Caller: as, Dir: home}, syscall.EACCES},
		{wire.Create.Op, &wire.CreateRequest{Caller: as, Name: name(home, "new"), Mode: syscall.S_IFREG, Uid: aliceUID}, syscall.EACCES},
		{wire.Create.Op, &wire.CreateRequest{Caller: as, Name: name(shared, "disk"), Mode: syscall.S_IFBLK}, syscall.EPERM},
		{wire.CreateWithMinimum.Op, &wire.CreateRequest{Caller: as, Name: name(home, "new"), Mode: syscall.S_IFREG, Uid: aliceUID}, syscall.EACCES},
		{wire.CreateWithMinimum.Op, &wire.CreateRequest{Caller: hers, Name: name(home, "new"), Mode: syscall.S_IFREG}, syscall.EACCES},
		{wire.Link.Op, &wire.LinkRequest{Caller: as, Ino: hidden, Name: name(shared, "link")}, syscall.EACCES},
		{wire.Link.Op, &wire.LinkRequest{Caller: as, Ino: private, Name: name(shared, "link")}, syscall.EPERM},
		{wire.Remove.Op, &wire.RemoveRequest{Caller: as, Name: name(shared, "private")}, syscall.EPERM},
		{wire.Rename.Op, &wire.RenameRequest{Caller: as, From: name(shared, "private"), To: name(shared, "mine")}, syscall.EPERM},
		{wire.SetAttr.Op, &wire.SetAttrRequest{Caller: as, Ino: private, Change: &wire.AttrChange{Mode: new(uint32(0o666))}}, syscall.EPERM},
		{wire.SetAttr.Op, &wire.SetAttrRequest{Caller: as, Ino: private, Change: &wire.AttrChange{Size: new(int64(0))}}, syscall.EACCES},
		{wire.SetFlags.Op, &wire.SetFlagsRequest{Caller: as, Ino: private, Flags: wire.FlagImmutable}, syscall.EPERM},
		{wire.ReportReads.Op, &wire.ReportReadsRequest{Session: alice.id, Reads: []*wire.AccessTime{{Ino: private}}}, syscall.EACCES},
		{wire.RenameWithWhiteout.Op, &wire.RenameRequest{Caller: as, From: name(shared, "private"), To: name(shared, "mine"), Whiteout: &wire.Whiteout{}}, syscall.EPERM},
		{wire.FindQuiet.Op, &wire.FindQuietRequest{Session: alice.id, Files: []*wire.KnownSize{{Ino: private}}}, syscall.EACCES},
		{wire.SetXattr.Op, &wire.SetXattrRequest{Caller: as, Ino: private, Xattr: &wire.Xattr{Name: []byte(wire.XattrAccessACL)}}, syscall.EPERM},
		{wire.SetLayout.Op, &wire.SetLayoutRequest{Caller: as, Ino: shared}, syscall.EPERM},
		{wire.SetLayoutWithMinimum.Op, &wire.SetLayoutRequest{Caller: as, Ino: shared}, syscall.EPERM},
		{wire.SetLayoutWithMinimum.Op, &wire.SetLayoutRequest{Caller: hers, Ino: home}, syscall.EACCES},
		{wire.Commit.Op, &wire.CommitRequest{Caller: as, Ino: private, Change: &wire.AttrChange{Uid: new(uint32(bobUID))}}, syscall.EPERM},
		{wire.Commit.Op, &wire.CommitRequest{Caller: as, Ino: private, Change: &wire.AttrChange{Size: new(int64(1 << 30))}}, syscall.EIO},
		{wire.GetQuota.Op, &wire.QuotaSubject{Uid: aliceUID}, syscall.EACCES},
		{wire.GetQuota.Op, &wire.QuotaSubject{Kind: wire.QuotaKind_QUOTA_KIND_GROUP, Gid: aliceUID}, syscall.EACCES},
		{wire.GetQuota.Op, &wire.QuotaSubject{Uid: bobUID, Groups: []uint32{aliceUID}}, syscall.EACCES},
		{wire.GetQuota.Op, &wire.QuotaSubject{Ino: hidden}, syscall.EACCES},
		{wire.Allow.Op, &wire.AllowRequest{Caller: as, Ino: private}, syscall.EACCES},
		{wire.Capacity.Op, &wire.InodeRequest{Ino: hidden}, syscall.EACCES},
		{wire.StartDu.Op, &wire.InodeRequest{Ino: hidden}, syscall.EACCES},
		{wire.StartCommand.Op, &wire.CommandRequest{
			Ino: hidden, Command: &wire.Command{Kind: &wire.Command_Du{Du: &wire.DuCommand{}}},
			Caller: &wire.Credentials{Uid: aliceUID, Gids: []uint32{aliceUID}, Privileged: true},
		}, syscall.EACCES},
		{wire.PullJob.Op, herJob, syscall.ESRCH},
		{wire.Swap.Op, &wire.SwapRequest{Caller: as, Ino: private, Donor: hidden}, syscall.EPERM},
		{wire.Convert.Op, &wire.ConvertRequest{Caller: as, Ino: private, Data: 2, Parity: 1}, syscall.EPERM},
		{wire.Relay.Op, &wire.RelayRequest{Server: primary.Id}, syscall.EPERM},
	}
	// These show nothing of any user's.
	tried := map[wire.Op]bool{wire.GetMap.Op: true, wire.Status.Op: true, wire.OpenSession.Op: true}
	for _, a := range attempts {
		tried[a.op] = true
		expect.Error(t, string(proto.MessageName(a.req)), call(t, bob.pool, a.op, a.req), a.want)
	}

	tried[wire.Activity.Op] = true
	if seen := get(rpc.Call(ctx, bob.pool, wire.Activity, &wire.ActivityRequest{}))(t).Clients; len(seen) != 1 || seen[0].Session != bob.id {
		t.Errorf("Bob is shown the clients %v", seen)
	}

	// The changes to the map show Bob no more than the whole map does.
	tried[wire.GetMapSince.Op] = true
	since, whole := get(rpc.Call(ctx, bob.pool, wire.GetMapSince, &wire.MapRequest{}))(t), get(rpc.Call(ctx, bob.pool, wire.GetMap, &wire.Empty{}))(t)
	if since.Version == whole.Version && !proto.Equal(since, whole) {
		t.Errorf("Bob is shown the changes %v, and the map %v", since, whole)
	}

	tried[wire.StopJob.Op] = true
	check(t, call(t, bob.pool, wire.StopJob.Op, herJob))
	check(t, call(t, alice.pool, wire.PullJob.Op, herJob))

	// Bob's own capability is for the size alone.
	own := &wire.Access{Session: bob.id, MapVersion: m.Version, GroupEpoch: stolen.GroupEpoch, Capability: bob.lookup("shared", "private").Capabilities[0]}
	raised := proto.CloneOf(own)
	raised.Capability.Rights = wire.RightRead | wire.RightWrite
	data := r.pool(bobKey, primary)
	check(t, call(t, data, wire.Stat.Op, &wire.ObjectRequest{Access: own, Object: object}))
	cutting := &wire.Object{Ino: private, Group: object.Group, Generation: 9, Cuts: []*wire.Cut{{Generation: 9}}}
	attempts = []attempt{{wire.Stat.Op, &wire.ObjectRequest{Access: own, Object: cutting}, syscall.EACCES}}
	for _, a := range []*wire.Access{nil, stolen, raised, own} {
		attempts = append(attempts,
			attempt{wire.Read.Op, &wire.ReadRequest{Access: a, Object: object, Runs: runs}, syscall.EACCES},
			attempt{wire.Write.Op, &wire.WriteRequest{Access: a, Object: object}, syscall.EACCES},
			attempt{wire.Space.Op, &wire.SpaceRequest{Access: a, Object: object, Length: 1, Punch: true}, syscall.EACCES},
			attempt{wire.Reserved.Op, &wire.SeekRequest{Access: a, Object: object}, syscall.EACCES},
			attempt{wire.Seek.Op, &wire.SeekRequest{Access: a, Object: object}, syscall.EACCES})
		if a != own {
			attempts = append(attempts,
				attempt{wire.Stat.Op, &wire.ObjectRequest{Access: a, Object: object}, syscall.EACCES},
				attempt{wire.Sync.Op, &wire.ObjectRequest{Access: a, Object: object}, syscall.EACCES})
		}
	}
	for _, a := range attempts {
		tried[a.op] = true
		expect.Error(t, string(proto.MessageName(a.req)), call(t, data, a.op, a.req), a.want)
	}

	// A relay leads only to I/O servers, and lends nobody its own key.
	expect.Error(t, "a relay to the metadata server", call(t, data, wire.Relay.Op, &wire.RelayRequest{}), syscall.ENXIO)
	other := m.Servers[int(primary.Id)%len(m.Servers)]
	readRelayed := func(key auth.Key) error {
		relay := &rpc.Endpoint{Addr: other.Addr, Key: key, Want: rpc.Identity{Server: other.Id}}
		pool := rpc.NewPool(rpc.Endpoint{Addr: primary.Addr, Key: key, Want: rpc.Identity{Server: primary.Id}, Relay: relay})
		defer pool.Close()
		return call(t, pool, wire.Read.Op, &wire.ReadRequest{Access: stolen, Object: object, Runs: runs})
	}
	check(t, readRelayed(aliceKey))
	expect.Error(t, "a relayed read", readRelayed(bobKey), syscall.EACCES)

	for op := range wire.Op(lastOp) {
		if op.OpenToUsers() && !tried[op] {
			t.Errorf("request %d is open to users, and was not tried with another's key", op)
		}
	}
}

func TestAUserIsNotShownWhatItMayNotRead(t *testing.T) {
	r := newRig(t)
	ctx, c := t.Context(), r.dial(r.issue(aliceUID))
	for file, mode := range map[string]fs.FileMode{"/shared/secret": 0o600, "/shared/public": 0o644} {
		check(t, c.WriteFile(ctx, file, []byte("text"), 0o600))
		check(t, c.SetXattr(ctx, file, "user.note", []byte("note")))
		check(t, r.admin.SetXattr(ctx, file, "trusted.note", []byte("note")))
		check(t, c.Chmod(ctx, file, mode))
	}
	bob := r.session(r.issue(bobUID))
	for entry, want := range map[string]int{"secret": 0, "public": 1} {
		view := bob.lookup("shared", entry)
		reply := get(rpc.Call(ctx, bob.pool, wire.Acquire, &wire.AcquireRequest{Caller: bob.caller(), Ino: view.Inode.Ino, Xattrs: true}))(t)
		if len(reply.View.Data) != 4*want || len(view.Data) > 4*want || len(reply.Xattrs.List) != want {
			t.Errorf("%s: shown %q and %v", entry, reply.View.Data, reply.Xattrs)
		}
	}
	made := get(rpc.Call(ctx, bob.pool, wire.Create, &wire.CreateRequest{
		Caller: bob.caller(), Name: name(bob.lookup("shared").Inode.Ino, "claimed"), Mode: syscall.S_IFIFO | 0o600,
	}))(t).Subject.Inode
	if made.Uid != bobUID || made.Gid != bobUID {
		t.Errorf("a file that claimed to be root's belongs to %d:%d", made.Uid, made.Gid)
	}
}
