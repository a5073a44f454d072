package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/test/internal/cluster"
)

// long skips a test that the short suite can do without.
func long(t *testing.T) {
	if testing.Short() {
		t.Skip("not with -short")
	}
}

// A frozen server resets no connection, like a machine that has died.
func TestFailoverTakesUnder15Seconds(t *testing.T) {
	long(t)
	r := start(t, 2, "--session-timeout", "0s") // the default
	data := r.populate(1, mib, on(2, 1, 2))["/f0"]
	u := r.dial()
	u.patch("/f0", data, 0, gen.Bytes(1, 128*kib))
	r.IO[0].Freeze()
	began := time.Now()
	u.patch("/f0", data, 100, gen.Bytes(2, 128*kib))
	r.want("/f0", data)
	if took := time.Since(began); took > 15*time.Second {
		t.Errorf("writing and reading took %v", took)
	} else {
		t.Logf("writing and reading took %v", took)
	}
	r.IO[0].Thaw()
	r.wantSound()
}

func TestStaleCopyIsNeverServed(t *testing.T) {
	r := start(t, 2)
	a, b := r.IO[0], r.IO[1]
	data := r.populate(1, 200*kib, on(2, 1))["/f0"]
	a.Kill()
	r.dial().patch("/f0", data, 1000, gen.Bytes(1, 50*kib))
	b.Kill()
	a.Start()
	_ = r.wantEIO("/f0")
	if s := r.status(); s.Groups.Unavailable == 0 || s.Groups.Degraded == 0 {
		t.Errorf("the status is %+v, with nothing unavailable", s)
	}
	b.Start()
	r.want("/f0", data)
	r.wantSound()
	b.Kill()
	r.want("/f0", data)
}

// The old primary is kept from hearing that it has been replaced, and is asked
// as a client with an old map would ask it.
func TestPrimaryFrozenPastItsLease(t *testing.T) {
	r := start(t, 2)
	a, u := r.IO[0], r.dial()
	data := r.populate(1, 32*kib, on(2, 1))["/f0"]
	r.awaitWhole()
	object, group := u.locate("/f0")
	info, err := rpc.Call(u.ctx, r.meta, wire.Status, &wire.Empty{})
	check(t, err)
	old := rpc.NewPool(rpc.Endpoint{Addr: a.Addr, Key: r.key, Want: rpc.Identity{Cluster: info.Cluster, Server: 1}})
	defer old.Close()
	access, runs := &wire.Access{GroupEpoch: group.Epoch}, []*wire.Run{{Length: 4, Count: 1}}
	read := func() error {
		_, err := rpc.Receive(u.ctx, old, wire.Read, &wire.ReadRequest{Access: access, Object: object, Runs: runs},
			func(_ *wire.ObjectState, n int) ([][]byte, error) { return [][]byte{make([]byte, n)}, nil })
		return err
	}
	check(t, rpc.Retry(u.ctx, time.Now().Add(time.Minute), read))

	a.Freeze()
	reconnect := r.proxies[r.Meta].cut(a.PID())
	u.patch("/f0", data, 0, gen.Bytes(1, 100))
	a.Thaw()
	if read() == nil {
		t.Error("the old primary served a read")
	}
	late := make(chan error)
	go func() {
		_, err := rpc.Send(u.ctx, old, wire.Write, &wire.WriteRequest{Access: access, Object: object, Runs: runs}, [][]byte{[]byte("late")})
		late <- err
	}()
	r.want("/f0", data)
	reconnect()
	if <-late == nil {
		t.Error("the old primary took a write")
	}
	r.wantSound()
	r.want("/f0", data)
}

func TestTwoTruncatesWhileAServerIsDown(t *testing.T) {
	r := start(t, 2)
	all, u := r.populate(1, mib, on(1, 1, 2), on(2, 1, 2)), r.dial()
	r.IO[0].Kill()
	for name, data := range all {
		check(t, u.Truncate(u.ctx, name, 30_001))
		check(t, u.Truncate(u.ctx, name, 900*kib))
		all[name] = resize(data[:30_001], 900*kib)
	}
	r.want("/f1", all["/f1"])
	r.IO[0].Start()
	r.wantAll(all)
	r.wantSound()
	r.IO[1].Kill()
	r.want("/f1", all["/f1"])
}

func TestOneClientCutFromAllCopies(t *testing.T) {
	r := start(t, 2)
	all, m := r.populate(1, 200*kib, on(2, 1)), r.mount("--timeout", "2s")
	check(t, os.WriteFile(r.Path("late"), gen.Bytes(1, 4*kib), 0o644))
	write := []string{"dd", "if=" + r.Path("late"), "of=" + m.Path("f0"), "bs=4K", "conv=notrunc,fsync"}
	r.Run(write...)
	reconnect, reconnectOther := r.proxies[r.IO[0]].cut(m.PID()), r.proxies[r.IO[1]].cut(m.PID())
	if result := r.Try(write...); result.Status == 0 {
		t.Fatal("a write that can't have arrived succeeded")
	}
	// What the link still holds must not land on top of this.
	r.dial().patch("/f0", all["/f0"], 0, gen.Bytes(2, 4*kib))
	reconnect()
	reconnectOther()
	cluster.Await(t, "the mount to read again", func() bool { return r.Try("cat", m.Path("f0")).Stdout == string(all["/f0"]) })
	r.wantSound()
	r.wantAll(all)
}

// The mount is killed while it invalidates a page that is locked for a read.
func TestKilledMountLeavesNobodyWaiting(t *testing.T) {
	r := start(t, 1, "--session-timeout", "5s")
	all, u, m := r.populate(1, mib, on(1, 1)), r.dial(), r.mount()
	waitsIn := func(p *cluster.Process, place string) func() bool {
		return func() bool {
			threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/wchan", p.PID()))
			return slices.ContainsFunc(threads, func(path string) bool {
				function, _ := os.ReadFile(path)
				return strings.Contains(string(function), place)
			})
		}
	}
	// A file is read through the page cache only once an open has found its end readable,
	// and an open gives up on that after a second.
	cluster.Await(t, "an open that has not given up", func() bool {
		began := time.Now()
		r.Run("head", "-c", "0", m.Path("f0"))
		return time.Since(began) < time.Second
	})
	r.IO[0].Freeze()
	reader := r.Daemon("cat", "", "cat", m.Path("f0"))
	reader.Launch()
	cluster.Await(t, "the read to wait for its page", waitsIn(reader, "_bit"))
	changed := make(chan error, 1)
	go func() { changed <- u.Truncate(u.ctx, "/f0", 100) }()
	cluster.Await(t, "the invalidation to wait for the page", waitsIn(m.Process, "_bit"))
	check(t, syscall.Kill(m.PID(), syscall.SIGKILL))
	cluster.Await(t, "the mount and its user to end", func() bool { return !m.Running() && !reader.Running() })
	r.IO[0].Thaw()
	m.Start()
	check(t, <-changed)
	r.want("/f0", all["/f0"][:100])
}
