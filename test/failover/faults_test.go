package failover

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/pgtest"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/test/internal/cluster"
)

// underLoad runs faults while two mounts work. No call of theirs may fail.
func underLoad(t *testing.T, pair *pgtest.Pair, sessionTimeout time.Duration, faults func(*site, *load)) {
	startSite(t, pair, sessionTimeout).underLoad(pair, faults)
}

func (s *site) underLoad(pair *pgtest.Pair, faults func(*site, *load)) {
	t := s.t
	a, b := s.Mount(), s.Mount()
	if addr, name, err := client.Resolve(a.Path("x")); addr != s.Addr || name != "/x" {
		t.Errorf("Resolve gives %q, %q, %v; want the address %q", addr, name, err, s.Addr)
	}
	stillHeld, l := hold(t, a, b), startLoad(t, a, b)
	faults(s, l)
	l.verify(s)
	stillHeld()
	for _, m := range s.metas {
		if strings.Contains(m.Log(), "evicting") || strings.Contains(m.Log(), pair.Password) {
			t.Error("a metadata server evicted a client, or logged the password")
		}
	}
}

func repeats() int {
	if testing.Short() {
		return 1
	}
	return 3
}

func TestKill(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	underLoad(t, pgtest.Start(t), quick, func(s *site, l *load) {
		c, ctx := s.Dial(), t.Context()
		check(t, errors.Join(c.Mkdir(ctx, "/removed", 0o755), c.Symlink(ctx, "target", "/removed/link"), c.RemoveAll(ctx, "/removed"), c.Close()))
		for range repeats() {
			active, standby := s.roles()
			active.Kill()
			s.awaitServing(standby)
			l.progress()
			active.Launch()
		}
		expect.Text(t, s.PFS("trash", "restore", "pfs:/removed"), "Restored 2 entries")
		active, standby := s.roles()
		active.Stop()
		s.awaitServing(standby)
	})
}

func TestNewClientsWaitForTheTakeover(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	s := startSite(t, pgtest.Start(t), quick)
	active, _ := s.roles()
	active.Kill()
	status := make(chan cluster.Result, 1)
	go func() { status <- s.Try(s.Command("pfs", "status")...) }()
	c, err := client.Dial(t.Context(), s.Addr, client.WithKeyFile(s.KeyFile))
	check(t, err)
	check(t, c.Close())
	if r := <-status; !strings.Contains(r.Stdout, " active ") || !strings.Contains(r.Stderr, "a metadata server is down") {
		t.Errorf("pfs status: %+v", r)
	}
}

func TestFreeze(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	underLoad(t, pgtest.Start(t), quick, func(s *site, l *load) {
		for range repeats() {
			s.freezeAndThaw(l)
		}
	})
}

func TestDefaultTimes(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	if testing.Short() {
		t.Skip("takes as long as a real failover")
	}
	underLoad(t, pgtest.Start(t), 0, (*site).freezeAndThaw)
}

func (s *site) freezeAndThaw(l *load) {
	active, standby := s.roles()
	key, err := auth.Load(s.KeyFile)
	check(s.t, err)
	pool := rpc.NewPool(rpc.Endpoint{Addr: active.Addr, Key: key, TLS: true})
	defer pool.Close()
	ask := func() error {
		_, err := rpc.Call(s.t.Context(), pool, wire.GetMap, &wire.Empty{})
		return err
	}
	check(s.t, ask())
	active.Freeze()
	// This request needs only what the server has in memory, and is waiting when it wakes.
	answer := make(chan error, 1)
	go func() { answer <- ask() }()
	s.awaitServing(standby)
	l.progress()
	active.Thaw()
	if err := <-answer; !rpc.Temporary(err) {
		s.t.Errorf("a deposed server answered with %v", err)
	}
	cluster.Await(s.t, "the deposed server to stand by", func() bool { return active.Running() && !serves(active) })
	l.progress()
}

func TestPromotion(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	pair := pgtest.Start(t)
	underLoad(t, pair, quick, func(s *site, l *load) {
		if !testing.Short() {
			// Commits wait while the standby is away, for longer than a lease.
			active, _ := s.roles()
			pair.Standby.Crash()
			cluster.Await(t, "the term to end", func() bool { return !serves(active) })
			pair.Standby.Start()
			l.progress()
			pair.Primary.Crash()
			pair.Primary.Start()
			l.progress()
		}
		const warning = "no synchronous standby"
		if strings.Contains(s.metas[0].Log()+s.metas[1].Log(), warning) {
			t.Error("a database with a standby was warned of")
		}
		pair.Primary.Crash()
		pair.Promote()
		l.progress()
		if !strings.Contains(s.metas[0].Log()+s.metas[1].Log(), warning) {
			t.Error("a lone database was not warned of")
		}
	})
}

// The old primary still runs, and takes connections, but can't commit without its standby.
func TestPromotionBesideTheOldPrimary(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	if testing.Short() {
		t.Skip("TestPromotion is the usual case")
	}
	pair := pgtest.Start(t)
	underLoad(t, pair, quick, func(_ *site, l *load) {
		pair.Promote()
		l.progress()
	})
}
