package formats

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

// This file has the layouts and the quota that name a pool, in the pooled fixtures.

const hdd layout.Pool = "hdd"

var (
	spilling = layout.Layout{Pool: hdd, Spill: layout.DefaultPool, StripeSize: 8192}
	hot      = layout.Layout{Pool: layout.DefaultPool, Spill: hdd}
)

func writePools(t *testing.T, c *cluster.Cluster, admin *client.Client) {
	ctx := t.Context()
	check(t, errors.Join(admin.Mkdir(ctx, "/cold", 0o755), admin.SetLayout(ctx, "/cold", spilling)))
	check(t, errors.Join(admin.Mkdir(ctx, "/hot", 0o755), admin.SetLayout(ctx, "/hot", hot)))
	c.PFS("quota", "set", "--pool", string(hdd), "--bytes", "1G", "--files", "1", "pfs:/cold")
	check(t, errors.Join(
		admin.WriteFile(ctx, "/cold/slow", noise[:20_000], 0o644),
		admin.WriteFile(ctx, "/cold/fast", noise[:9000], 0o644, client.WithLayout(layout.Layout{Pool: layout.DefaultPool}))))
}

func wantPools(t *testing.T, c *cluster.Cluster, admin *client.Client) {
	wantLayout(t, admin, "/cold", spilling)
	wantLayout(t, admin, "/hot", hot)
	wantFile(t, admin, "/cold/slow", noise[:20_000])
	wantPlaced(t, admin, "/cold/slow", hdd, layout.Parity{})
	wantFile(t, admin, "/cold/fast", noise[:9000])
	wantPlaced(t, admin, "/cold/fast", layout.DefaultPool, layout.Parity{})

	q := getQuota(t, c, "--pool hdd pfs:/cold")
	expect.Equal(t, "the pool's limits", q.limits, limits{MaxBytes: 1 << 30, MaxFiles: 1, BytesGrace: week, FilesGrace: week})
	expect.Equal(t, "the files in the pool", q.Files, 1)
	expect.Error(t, "a file past the pool's quota", admin.WriteFile(t.Context(), "/cold/more", nil, 0o644), syscall.EDQUOT)
}

// wantPlaced checks a file's parity, and that all its objects are on the servers of a pool.
func wantPlaced(t *testing.T, c *client.Client, name string, pool layout.Pool, parity layout.Parity) layout.Placement {
	t.Helper()
	p, err := c.Placement(t.Context(), name)
	check(t, err)
	servers := slices.Concat(slices.Concat(p.Servers, p.ParityServers)...)
	astray := func(id layout.ServerID) bool { return (id == 1) != (pool == layout.DefaultPool) }
	if p.Parity != parity || len(servers) == 0 || slices.ContainsFunc(servers, astray) {
		t.Fatalf("%s should be in pool %s with parity %v, and has %+v", name, pool, parity, p)
	}
	return p
}
