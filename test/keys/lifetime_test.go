package keys

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/test/internal/cluster"
)

func startProcesses(t *testing.T) *cluster.Cluster {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{Servers: 2})
	admin := dialFile(c, c.KeyFile)
	check(t, admin.Chmod(t.Context(), "/", 0o777))
	check(t, admin.Close())
	return c
}

func dialFile(c *cluster.Cluster, keyFile string) *client.Client {
	return c.Dial(client.WithKeyFile(keyFile), client.WithTimeout(20*time.Second))
}

func refusedAs(t *testing.T, c *cluster.Cluster, keyFile, why string) bool {
	dialled, err := client.Dial(t.Context(), c.Addr, client.WithKeyFile(keyFile))
	if err == nil {
		_ = dialled.Close()
	}
	return err != nil && strings.Contains(err.Error(), why)
}

func TestRevokedKeysStayRevoked(t *testing.T) {
	c := startProcesses(t)
	for _, file := range []string{"one.key", "two.key", "three.key"} {
		c.PFS("key", "issue", "--user", "1001", "--groups", "1001, 500", "--expires", "2 D", file)
	}
	if shown := c.PFS("key", "show", "one.key"); !strings.Contains(shown, "1001, 500") || strings.Contains(shown, "never") {
		t.Errorf("pfs key show printed %q", shown)
	}
	running := dialFile(c, c.Path("one.key"))
	f := get(running.Create(t.Context(), "/f"))(t)
	get(f.WriteAt(large, 0))(t)

	c.PFS("key", "revoke", "one.key")
	if _, err := f.WriteAt(large, 0); err == nil && f.Sync() == nil {
		t.Error("a revoked key goes on writing")
	}
	if !refusedAs(t, c, c.Path("one.key"), "revoked") || refusedAs(t, c, c.Path("two.key"), "") {
		t.Error("revoking one key did not end just that one")
	}
	c.PFS("key", "revoke", "--user", "1001")
	c.PFS("key", "issue", "--user", "1001", "--groups", "1001", "later.key")
	c.Meta.Restart()
	if !refusedAs(t, c, c.Path("three.key"), "revoked") || refusedAs(t, c, c.Path("later.key"), "") {
		t.Error("after a restart, revoking a user did not end just the keys from before")
	}
}

func TestAKeyExpiresUnderAnOpenConnection(t *testing.T) {
	r := newRig(t)
	pool := r.pool(get(r.key.Issue(auth.User{GIDs: []uint32{0}, Expires: time.Now().Add(3 * time.Second)}))(t), nil)
	var err error
	cluster.Await(t, "the key to expire", func() bool {
		err = call(t, pool, wire.Status.Op, &wire.Empty{})
		return err != nil
	})
	if !strings.Contains(err.Error(), "expired") {
		t.Errorf("the refusal is %q", err)
	}
}

func TestAnOpenFileOutlivesARestartAndItsMode(t *testing.T) {
	c := startProcesses(t)
	c.PFS("key", "issue", "--user", "1001", "--groups", "1001", "user.key")
	user := dialFile(c, c.Path("user.key"))
	f := get(user.OpenFile(t.Context(), "/f", os.O_RDWR|os.O_CREATE, 0))(t)
	get(f.Write(large[:1<<20]))(t)
	c.Meta.Kill()
	c.Meta.Start()
	admin := dialFile(c, c.KeyFile)
	wantContent(t, admin, "/f", large[:1<<20])
	get(f.Write(large[1<<20:]))(t)
	check(t, f.Close())
	wantContent(t, admin, "/f", large)
}

func TestReplacingTheClusterKeyStopsNothing(t *testing.T) {
	c := startProcesses(t)
	c.Run("cp", "-p", c.KeyFile, "old.key")
	c.PFS("key", "issue", "--user", "1001", "--groups", "1001", "old-user.key")
	running := dialFile(c, c.KeyFile)
	works := func() {
		t.Helper()
		check(t, running.WriteFile(t.Context(), "/f", large, 0o644))
		wantContent(t, running, "/f", large)
	}
	works()
	c.PFS("key", "rotate", c.KeyFile)
	c.Run("cp", "-p", c.KeyFile, "new.key")
	c.PFS("key", "retire", "new.key")
	c.PFS("key", "issue", "--user", "1001", "--groups", "1001", "new-user.key")
	cluster.Await(t, "the new key to be known", func() bool { return !refusedAs(t, c, c.Path("new.key"), "") })
	works()
	wantContent(t, dialFile(c, c.Path("old-user.key")), "/f", large)

	c.PFS("key", "retire", c.KeyFile)
	cluster.Await(t, "the old key to be refused", func() bool { return refusedAs(t, c, c.Path("old.key"), "another key") })
	works()
	wantContent(t, dialFile(c, c.Path("new-user.key")), "/f", large)
	if !refusedAs(t, c, c.Path("old-user.key"), "another key") {
		t.Error("a user key of the old cluster key still works")
	}
}

// opensWithTLS reports whether a server's first words insist on TLS.
func opensWithTLS(t *testing.T, addr string) bool {
	socket := connect(t, addr)
	defer socket.Close()
	opening := make([]byte, 8)
	get(socket.Read(opening))(t)
	return bytes.HasPrefix(opening, []byte("pfs")) && opening[7] == 1
}

func TestEncryptReachesRunningServersAndClients(t *testing.T) {
	c := startProcesses(t)
	running := dialFile(c, c.KeyFile)
	check(t, running.WriteFile(t.Context(), "/f", large, 0o644))
	plain := rpc.NewPool(rpc.Endpoint{Addr: c.IO[0].Addr, Key: get(auth.Load(c.KeyFile))(t), Want: rpc.Identity{Server: 1}})
	defer plain.Close()
	_, _, err := plain.Connect(t.Context())
	if check(t, err); opensWithTLS(t, c.IO[0].Addr) || !opensWithTLS(t, c.Addr) {
		t.Fatal("by default, metadata alone should use TLS")
	}
	c.Meta.Args = append(c.Meta.Args, "--encrypt")
	c.Meta.Restart()
	cluster.Await(t, "the I/O servers to require TLS", func() bool { return opensWithTLS(t, c.IO[0].Addr) && opensWithTLS(t, c.IO[1].Addr) })
	if err := call(t, plain, wire.Stat.Op, &wire.Empty{}); err == nil || !strings.Contains(err.Error(), "requires TLS") {
		t.Errorf("a plain connection from before gets %v", err)
	}
	wantContent(t, running, "/f", large)
}
