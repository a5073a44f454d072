package faults

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/test/internal/cluster"
)

// A block keeps one process from a server.
type block func(p *proxy, pid int) (reconnect func())

// eachBlock runs a test with dropped packets, and with refused connections.
func eachBlock(t *testing.T, test func(*testing.T, block)) {
	t.Parallel()
	t.Run("dropped", func(t *testing.T) { test(t, (*proxy).cut) })
	t.Run("refused", func(t *testing.T) { test(t, (*proxy).refuse) })
}

// startSteady has a session timeout that a busy machine does not reach, so that any change of the map is the test's doing.
func startSteady(t *testing.T, servers int, metaFlags ...string) *rig {
	return start(t, servers, append(metaFlags, "--session-timeout", "0s")...)
}

// awaitWarning waits until status has a warning with that text, or no longer has one.
func (r *rig) awaitWarning(text string, shown bool) {
	r.t.Helper()
	cluster.Await(r.t, "the warning: "+text, func() bool {
		time.Sleep(500 * time.Millisecond) // each look starts a process
		return shown == slices.ContainsFunc(r.status().Warnings, func(w string) bool { return strings.Contains(w, text) })
	})
}

// wantUnmoved checks that no group has had another primary or lost a member since that map.
func (r *rig) wantUnmoved(before *wire.ClusterMap) {
	r.t.Helper()
	for i, g := range r.clusterMap().Groups {
		if was := before.Groups[i]; !slices.Equal(g.Members, was.Members) || g.PrimarySince != was.PrimarySince || len(g.Former) > 0 {
			r.t.Errorf("the group {%v} has become {%v}", was, g)
		}
	}
}

func TestClientCarriesOnThroughTheOtherCopy(t *testing.T) {
	eachBlock(t, func(t *testing.T, block block) {
		var flags []string
		if strings.HasSuffix(t.Name(), "refused") {
			flags = []string{"--encrypt"}
		}
		r := startSteady(t, 2, flags...)
		all, m := r.populate(2, mib, on(2, 1, 2)), r.mount()
		r.Run("cat", m.Path("f1"))
		before := r.clusterMap()
		reconnect := block(r.proxies[r.IO[0]], m.PID())

		all["/f1"] = gen.Bytes(7, mib)
		cluster.Put(t, r.Path("new"), all["/f1"])
		r.Run("dd", "if="+r.Path("new"), "of="+m.Path("f1"), "bs=64K", "conv=notrunc,fsync")
		check(t, expect.SameBytes([]byte(r.Run("cat", m.Path("f0"))), all["/f0"]))
		r.wantAll(all)
		r.awaitWarning("I/O server 1 is up, but can't be reached from 1 client (on ", true)
		expect.Text(t, r.PFS("status"), "so that traffic goes through other servers")

		// What the old links still hold must not land on top of this.
		r.dial().patch("/f1", all["/f1"], 0, gen.Bytes(8, mib))
		reconnect()
		r.awaitWarning("can't be reached", false)
		check(t, expect.SameBytes([]byte(r.Run("cat", m.Path("f1"))), all["/f1"]))
		r.wantUnmoved(before)
		r.wantSound()
	})
}

func TestPrimaryKeepsACopyThatOnlyItCannotReach(t *testing.T) {
	eachBlock(t, func(t *testing.T, block block) {
		// With two servers, the metadata server is the only relay.
		servers := 2
		if strings.HasSuffix(t.Name(), "refused") {
			servers = 3
		}
		r := startSteady(t, servers)
		all, u := r.populate(4, 200*kib, on(servers, 1, 2)), r.dial()
		before := r.clusterMap()
		reconnect := block(r.proxies[r.IO[1]], r.IO[0].PID())
		for name, data := range all {
			u.patch(name, data, 100, gen.Bytes(7, 150*kib))
		}
		r.awaitWarning("I/O server 2 is up, but can't be reached from I/O server 1, so that traffic goes through", true)
		r.wantUnmoved(before)
		r.wantSound()
		reconnect()
		r.awaitWarning("can't be reached", false)
		r.IO[0].Stop()
		r.wantAll(all)
	})
}

func TestOtherCopiesTakeOverFromAServerThatNobodyReaches(t *testing.T) {
	eachBlock(t, func(t *testing.T, block block) {
		r := start(t, 2)
		all, m := r.populate(1, 200*kib, on(2, 1)), r.mount()
		var reconnects []func()
		for _, pid := range []int{m.PID(), r.IO[1].PID(), r.Meta.PID()} {
			reconnects = append(reconnects, block(r.proxies[r.IO[0]], pid))
		}
		check(t, expect.SameBytes([]byte(r.Run("cat", m.Path("f0"))), all["/f0"]))
		all["/f0"] = gen.Bytes(7, 200*kib)
		cluster.Put(t, m.Path("f0"), all["/f0"])
		r.awaitWarning("nor through other servers, so other copies serve its data", true)
		for _, reconnect := range reconnects {
			reconnect()
		}
		r.wantSound()
		r.wantAll(all)
	})
}

func TestReaderOfAnOnlyCopyWaitsOnceAndHoldsUpNobody(t *testing.T) {
	const timeout = 15 * time.Second
	eachBlock(t, func(t *testing.T, block block) {
		r := startSteady(t, 2)
		// The first 4 MiB are on the server that stays in reach.
		l := on(1, 2, 1)
		l.StripeSize = 4 * mib
		data, m, healthy := r.populate(1, 5*mib, l)["/f0"], r.mount("--timeout", timeout.String()), r.mount()
		// A file is read through the page cache only once an open has found its end readable.
		r.Run("head", "-c", "0", m.Path("f0"))
		reconnect := block(r.proxies[r.IO[0]], m.PID())

		began, failed := time.Now(), make(chan cluster.Result, 1)
		go func() { failed <- r.Try("sh", "-c", `cat "$0" >/dev/null`, m.Path("f0")) }()
		cluster.Await(t, "the read to reach the first server", func() bool { return r.proxies[r.IO[0]].stopped.Load() > 0 })
		f := cluster.Open(t, healthy.Path("f0"), os.O_WRONLY)
		_, err := f.WriteAt([]byte("news"), 0)
		check(t, err)
		check(t, f.Close())
		r.Run("ls", "-l", healthy.Dir)
		if len(failed) > 0 {
			t.Error("the others have waited until the reader gave up")
		}

		result := <-failed
		if took := time.Since(began); took < timeout || took >= 2*timeout || !strings.Contains(result.Stderr, "Input/output error") {
			t.Errorf("after %v: %+v", took, result)
		}
		r.awaitWarning("I/O server 1 is up, but can't be reached from 1 client", true)
		reconnect()
		copy(data, "news")
		check(t, expect.SameBytes([]byte(r.Run("cat", m.Path("f0"))), data))
	})
}
