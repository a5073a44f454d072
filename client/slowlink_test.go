package client_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/machine"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server"
	"github.com/pfs/pfs/test/pfstest"
)

// A slowLink holds back what a client sends to some servers while it is paused.
type slowLink struct {
	machine.Machine
	covers func(addr string) bool
	paused atomic.Bool
}

type slowConn struct {
	net.Conn
	link *slowLink
}

func (l *slowLink) Dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil || !l.covers(addr) {
		return conn, err
	}
	return slowConn{conn, l}, nil
}

func (c slowConn) Write(p []byte) (int, error) {
	for c.link.paused.Load() {
		time.Sleep(time.Millisecond)
	}
	return c.Conn.Write(p)
}

func dialSlowly(t *testing.T, cluster *pfstest.Cluster, covers func(addr string) bool) (*client.Client, *slowLink) {
	link := &slowLink{covers: covers}
	c := must(client.Dial(machine.With(t.Context(), link), cluster.Addr, client.WithKeyFile(cluster.KeyFile)))
	t.Cleanup(func() {
		link.paused.Store(false)
		_ = c.Close()
	})
	return c, link
}

func TestANewFileSpillsToItsOwnGroupsBesideACommit(t *testing.T) {
	t.Parallel()
	cluster, ctx := pfstest.Start(t), t.Context()
	a, link := dialSlowly(t, cluster, func(addr string) bool { return addr == cluster.Addr })
	check(t, errors.Join(a.Mkdir(ctx, "d", 0o755), a.WriteFile(ctx, "d/first", nil, 0o644)))
	f, data := open(t, a, "d/f", create|os.O_EXCL), gen.Bytes(1, 100<<10)
	link.paused.Store(true)
	must(f.Write(data[:100]))
	// The sweeper commits the first write while the second waits for the server.
	time.AfterFunc(1500*time.Millisecond, func() { link.paused.Store(false) })
	must(f.Write(data[100:]))
	check(t, f.Close())
	wantContent(t, cluster.Dial(t), "d/f", data)
}

// startImpatient returns a cluster that evicts a silent client sooner than by default.
func startImpatient(t *testing.T) *pfstest.Cluster {
	keyFile := filepath.Join(t.TempDir(), "key")
	check(t, auth.Generate().Save(keyFile))
	meta := must(server.StartMeta(t.Context(), server.MetaConfig{Dir: t.TempDir(), Listen: "127.0.0.1:0", KeyFile: keyFile, SessionTimeout: 4 * time.Second}))
	io := must(server.StartIO(t.Context(), server.IOConfig{Dir: t.TempDir(), Listen: "127.0.0.1:0", Meta: meta.Addr(), KeyFile: keyFile}))
	t.Cleanup(func() { check(t, errors.Join(io.Close(), meta.Close())) })
	return &pfstest.Cluster{Addr: meta.Addr(), KeyFile: keyFile}
}

func TestAFileThatAnEvictionEmptiedReplacesNoOther(t *testing.T) {
	t.Parallel()
	cluster, ctx := startImpatient(t), t.Context()
	a, link := dialSlowly(t, cluster, func(addr string) bool { return addr == cluster.Addr })
	b := cluster.Dial(t)
	check(t, a.SetLayout(ctx, "/", layout.Layout{Durable: layout.DurableAtFsync}))
	check(t, errors.Join(a.Mkdir(ctx, "d", 0o755), a.WriteFile(ctx, "d/file", []byte("old"), 0o644)))
	f := open(t, a, "d/new", create|os.O_EXCL)
	check(t, f.Sync())
	link.paused.Store(true)
	must(f.Write([]byte("new")))
	check(t, f.Close())
	// The rename begins while the session is valid, and waits for the server. A request that is under way
	// in the folder keeps it from being an intent.
	renamed := make(chan error)
	go func() { _ = a.SetLayout(ctx, "d", layout.Layout{Durable: layout.DurableAtFsync}) }()
	time.Sleep(200 * time.Millisecond)
	go func() { renamed <- a.Rename(ctx, "d/new", "d/file") }()
	must(b.Stat(ctx, "d/new")) // this returns once the other client has been evicted
	link.paused.Store(false)
	err := <-renamed
	if got := string(must(b.ReadFile(ctx, "d/file"))); got != "old" && got != "new" {
		t.Errorf("the rename gave %v, and the file now has %q", err, got)
	}
}

func TestAnUnsyncedFileDoesNotHoldUpOtherFolders(t *testing.T) {
	t.Parallel()
	cluster, ctx := pfstest.Start(t), t.Context()
	a, link := dialSlowly(t, cluster, func(addr string) bool { return addr != cluster.Addr })
	b := cluster.Dial(t)
	check(t, errors.Join(a.Mkdir(ctx, "scratch", 0o755), a.Mkdir(ctx, "home", 0o755)))
	check(t, a.SetLayout(ctx, "scratch", layout.Layout{Durable: layout.DurableAtFsync}))
	big, small := open(t, a, "scratch/big", create), open(t, a, "home/small", create)
	check(t, small.Sync())
	must(big.Write(gen.Bytes(1, 100<<10)))
	must(big.ReadAt(make([]byte, 100<<10), 0)) // the writes have now arrived
	link.paused.Store(true)
	check(t, big.Close())
	must(small.Write([]byte("inline")))
	wantContent(t, b, "home/small", []byte("inline"))
	link.paused.Store(false)
	check(t, small.Sync())
}

// A power cut must not leave a size that covers bytes which were never synced.
func TestACommitInScratchWaitsForItsSync(t *testing.T) {
	t.Parallel()
	const delay = 500 * time.Millisecond
	cluster, ctx := pfstest.Start(t), t.Context()
	a, link := dialSlowly(t, cluster, func(addr string) bool { return addr != cluster.Addr })
	b := cluster.Dial(t)
	check(t, a.SetLayout(ctx, "/", layout.Layout{Durable: layout.DurableAtFsync}))
	f := open(t, a, "big", create|syscall.O_DIRECT)
	must(f.Write(gen.Bytes(1, 100<<10)))
	link.paused.Store(true)
	began := time.Now()
	time.AfterFunc(delay, func() { link.paused.Store(false) })
	check(t, f.Close())
	if size := must(b.Stat(ctx, "big")).Size(); size != 100<<10 || time.Since(began) < delay {
		t.Errorf("the server had a size of %d after %v, and no sync could end before %v", size, time.Since(began), delay)
	}
}
