package faults

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestCatchUpMovesOnlyWhatDiffers(t *testing.T) {
	r := start(t, 2)
	all, u := r.populate(3, 6*mib, on(2, 1, 2)), r.dial()
	r.awaitWhole()
	r.IO[0].Stop()
	u.patch("/f0", all["/f0"], 5*mib, gen.Bytes(1, 100*kib))
	check(t, u.Remove(u.ctx, "/f2"))
	delete(all, "/f2")
	before := r.proxies[r.IO[0]].received.Load()
	r.IO[0].Start()
	r.awaitWhole()
	if moved := r.proxies[r.IO[0]].received.Load() - before; moved < 100*kib || moved > 300*kib {
		t.Errorf("%d bytes were sent, for a change of 100 KiB", moved)
	}
	r.wantSound()
	r.IO[1].Stop()
	r.wantAll(all)
}

func TestWritesDuringCatchUp(t *testing.T) {
	r := start(t, 2)
	all := r.populate(4, 5*mib, on(2, 1, 2))
	r.scribble(all, func() {
		for _, s := range r.IO {
			s.Kill()
			r.awaitAbsent(uint32(slices.Index(r.IO, s) + 1))
			s.Start()
			r.awaitWhole()
		}
	})
	r.wantSound()
	r.wantAll(all)
}

func TestMaintenanceHoldsBackHealing(t *testing.T) {
	long(t)
	const healAfter = 2 * time.Second
	r := start(t, 3, "--heal-after", healAfter.String())
	all := r.populate(4, 300*kib, on(2, 1, 2, 3))
	r.awaitWhole()
	r.PFS("maintenance", " ON")
	r.Meta.Restart()
	r.IO[0].Kill()
	r.awaitAbsent(1)
	time.Sleep(2 * healAfter)
	if s := r.status(); !s.Maintenance || s.Groups.Degraded == 0 || s.Servers[0].State != "down" {
		t.Errorf("during maintenance the status is %+v", s)
	}
	expect.Text(t, r.Status(), "Maintenance", "fewer copies")

	r.PFS("maintenance", "off")
	r.awaitGroups("new copies", func(g *wire.Group) bool { return len(g.Members) == 2 && !slices.Contains(g.Members, 1) })
	r.IO[1].Stop()
	r.wantAll(all)
	r.IO[1].Start()
	r.IO[0].Start()
	r.wantSound()
}

func (r *rig) wipe(s *cluster.Server) {
	s.Kill()
	entries, err := os.ReadDir(s.Dir)
	check(r.t, err)
	for _, e := range entries {
		check(r.t, os.RemoveAll(filepath.Join(s.Dir, e.Name())))
	}
}

func TestReplacedServerIsCopiedAnew(t *testing.T) {
	long(t)
	r := start(t, 2)
	all := r.populate(3, 300*kib, on(2, 1, 2))
	r.dial().create("/single", on(1, 1), gen.Bytes(1, 100*kib))
	r.wipe(r.IO[0])
	r.awaitAbsent(1)
	r.IO[0].Args = append(r.IO[0].Args, "--replace", "1")
	r.IO[0].Start()
	r.awaitWhole()
	_ = r.wantEIO("/single")
	r.IO[1].Stop()
	r.wantAll(all)
}

func TestRemoveLost(t *testing.T) {
	r := start(t, 3)
	all, u := r.populate(3, 300*kib, on(2, 1, 2, 3)), r.dial()
	u.create("/lost\x1b", on(1, 1, 2), gen.Bytes(1, 100*kib))
	u.create("/elsewhere", on(1, 2), gen.Bytes(1, 100*kib))
	r.refused("remove --lost 1", "pfs drain")
	r.IO[0].Kill()
	r.awaitAbsent(1)
	r.refused("remove 1", "still holds data")
	if paths := r.PFS("remove", "--lost", "1"); paths != `/lost\x1b`+"\n" {
		t.Errorf("the damaged paths are %q", paths)
	}
	_ = r.wantEIO("/lost\x1b")
	check(t, u.Remove(u.ctx, "/lost\x1b"))
	r.wantSound()
	r.wantAll(all)
	r.IO[0].Launch()
	r.IO[0].AwaitOutput("has been removed")
}

func TestLostServerLeavesNoStaleCopyToRead(t *testing.T) {
	long(t)
	r := start(t, 2)
	data := r.populate(1, 200*kib, on(2, 1))["/f0"]
	r.IO[0].Stop()
	r.dial().patch("/f0", data, 0, gen.Bytes(1, 100))
	r.IO[1].Stop()
	r.IO[0].Start()
	expect.Text(t, r.PFS("remove", "--lost", "2"), "/f0\n")
	_ = r.wantEIO("/f0")
}

func TestDrainUnderWrites(t *testing.T) {
	r := start(t, 3)
	all := r.populate(4, mib, on(1, 1, 2, 3), on(2, 1, 2, 3))
	r.refused("drain 9", "no I/O server 9")
	r.refused("drain nowhere:1", "pfs status")
	r.refused("drain 127.0.0.1", "by its id")
	r.refused("maintenance maybe", "on or off")
	r.scribble(all, func() {
		// With a server out of reach, the drain can't finish before it is interrupted.
		r.IO[0].Freeze()
		drain := r.Daemon("drain", "to move", r.Command("pfs", "drain", r.proxies[r.IO[0]].addr)...)
		drain.Start()
		drain.Kill()
		expect.Text(t, r.Status(), ", draining")
		r.IO[0].Thaw()
		r.Meta.Kill()
		r.Meta.Start()
		expect.Text(t, r.PFS("drain", "1"), "is empty")
	})
	if s := r.status(); s.Servers[0].Role != "drained" || s.SingleCopyFiles != 4 {
		t.Errorf("the status is %+v", s)
	}
	u := r.dial()
	if servers, err := u.Servers(u.ctx); err != nil || !servers[0].Draining || servers[1].Draining {
		t.Errorf("the servers are %+v, with the error %v", servers, err)
	}
	all["/new"] = gen.Bytes(1, mib)
	u.create("/new", layout.Layout{StripeSize: 64 * kib}, all["/new"])
	cluster.Await(t, "the server to be empty", func() bool { return r.stored(1) == 0 })
	r.refused("drain 2", "--fewer-copies")
	r.PFS("remove", "1")
	r.IO[0].Stop()
	r.wantSound()
	r.wantAll(all)
}

func TestRebalance(t *testing.T) {
	long(t)
	r := start(t, 2)
	all := r.populate(16, 256*kib, layout.Layout{StripeSize: 64 * kib}, layout.Layout{StripeSize: 64 * kib, Copies: 2})
	r.awaitWhole()
	total := r.stored(1) + r.stored(2)
	r.addServer()
	r.addServer()
	r.scribble(all, func() { expect.Text(t, r.PFS("rebalance"), "Moving", "done") })
	r.wantSound()
	for server := uint32(1); server <= 4; server++ {
		if has := r.stored(server); has < total/6 || has > total/3 {
			t.Errorf("server %d has %d of %d bytes", server, has, total)
		}
	}
	r.wantAll(all)
}

func TestCopiesMoveApartOnceThereAreHosts(t *testing.T) {
	long(t)
	r := start(t, 1)
	r.addServer("--failure-domain", "io1")
	m := r.mount()
	for _, path := range []string{m.Dir, "pfs:/"} {
		result := r.try("layout", "set", "--copies", "2", path)
		if expect.Text(t, result.Stderr, "warning", "1 host for 2 copies"); result.Status != 0 {
			t.Fatalf("%+v", result)
		}
	}
	all := r.populate(4, 200*kib, on(2, 1, 2))
	if s := r.status(); s.Groups.SharingHost == 0 {
		t.Errorf("the status is %+v, with no copies on one host", s)
	}
	r.addServer()
	r.awaitGroups("a copy on the new host", func(g *wire.Group) bool { return whole(g) && slices.Contains(g.Members, 3) })
	if result := r.try("layout", "set", "--copies", "2", m.Dir); result != (cluster.Result{}) || r.status().Groups.SharingHost != 0 {
		t.Errorf("with two hosts: %+v and %+v", result, r.status())
	}
	r.IO[0].Stop()
	r.IO[1].Stop()
	r.wantAll(all)
}
