package keys

import (
	"context"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/test/internal/cluster"
)

// startImpatient returns a cluster with the shortest session timeout, and a user's session in it.
func startImpatient(t *testing.T) (*cluster.Cluster, *session) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{Servers: 1, SessionTimeout: 2 * time.Second})
	admin := dialFile(c, c.KeyFile)
	check(t, admin.Chmod(t.Context(), "/", 0o777))
	check(t, admin.Close())
	key := get(get(auth.Load(c.KeyFile))(t).Issue(auth.User{UID: aliceUID, GIDs: []uint32{aliceUID}}))(t)
	pool := rpc.NewPool(rpc.Endpoint{Addr: c.Addr, Key: key, TLS: true})
	t.Cleanup(pool.Close)
	return c, &session{t, pool, get(rpc.Call(t.Context(), pool, wire.OpenSession, &wire.OpenSessionRequest{}))(t).Session}
}

// pollUntilEvicted keeps the session alive, and hands each reply to react.
func (s *session) pollUntilEvicted(react func(*wire.PollReply)) {
	req := &wire.PollRequest{Session: s.id}
	for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		reply, err := rpc.Call(s.t.Context(), s.pool, wire.Poll, req)
		if wire.CodeOf(err) == wire.CodeSessionLost {
			return
		}
		for _, recall := range reply.GetRecalls() {
			req.Received = recall.Seq
		}
		react(reply)
	}
	s.t.Fatal("the session is never evicted")
}

func TestAUserCannotHoldUpARestart(t *testing.T) {
	c, alice := startImpatient(t)
	c.Meta.Restart()
	alice.pollUntilEvicted(func(*wire.PollReply) {})
	check(t, dialFile(c, c.KeyFile).Mkdir(t.Context(), "/after", 0o755))
}

func TestAUserCannotKeepARecalledLease(t *testing.T) {
	c, alice := startImpatient(t)
	get(rpc.Call(t.Context(), alice.pool, wire.Create, &wire.CreateRequest{Caller: alice.caller(), Name: name(wire.RootIno, "f"), Mode: syscall.S_IFREG}))(t)
	ctx, cancel := context.WithCancel(t.Context())
	admin, done := dialFile(c, c.KeyFile), make(chan struct{})
	defer func() { cancel(); <-done }()
	go func() {
		defer close(done)
		for _, err := admin.Stat(ctx, "/f"); err != nil && ctx.Err() == nil; {
			_, err = admin.Stat(ctx, "/f")
		}
	}()
	alice.pollUntilEvicted(func(reply *wire.PollReply) {
		for _, recall := range reply.GetRecalls() {
			kept := &wire.Held{Ino: recall.Ino, Seq: recall.Seq, Lease: wire.Lease_LEASE_EXCLUSIVE}
			_ = call(t, alice.pool, wire.Release.Op, &wire.ReleaseRequest{Session: alice.id, Leases: []*wire.Held{kept}}) // until it is evicted
		}
	})
}

func TestAUsersLocksOutliveTheOldClusterKeyAndARestart(t *testing.T) {
	c := startProcesses(t)
	c.Run("cp", "-p", c.KeyFile, "old.key")
	c.PFS("key", "issue", "--user", "1001", "--groups", "1001", "user.key")
	user := dialFile(c, c.Path("user.key"))
	f := get(user.OpenFile(t.Context(), "/f", os.O_RDWR|os.O_CREATE, 0o600))(t)
	check(t, f.Lock(t.Context(), client.WriteLock))

	c.PFS("key", "rotate", c.KeyFile)
	c.PFS("key", "issue", "--user", "1001", "--groups", "1001", "next.key")
	c.Run("mv", "next.key", "user.key")
	cluster.Await(t, "the servers to know the new key", func() bool { return !refusedAs(t, c, c.Path("user.key"), "") })
	c.PFS("key", "retire", c.KeyFile)
	cluster.Await(t, "the old key to be refused", func() bool { return refusedAs(t, c, c.Path("old.key"), "another key") })
	c.Meta.Restart()
	// Each I/O server reads the key file in its own time, and no session opens until they are back.
	cluster.Await(t, "a session to open", func() bool { return c.Try(c.Command(c.Program("pfs"), "du", "pfs:/")...).Status == 0 })

	other := get(dialFile(c, c.KeyFile).Open(t.Context(), "/f"))(t)
	if get(other.TryLock(t.Context(), client.ReadLock))(t) {
		t.Error("the lock is gone")
	}
	get(f.Write(large))(t)
	check(t, f.Close())
}
