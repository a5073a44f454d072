package formats

import (
	"errors"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/test/internal/cluster"
)

// This file has the rule for tiering in the pooled fixtures.

// tiered is of whole blocks, so that the rule's counters don't depend on the filesystem that wrote the fixture.
var tiered = noise[:32<<10]

func getRule(t *testing.T, c *cluster.Cluster) *wire.TierRule {
	key, err := auth.Load(c.KeyFile)
	check(t, err)
	meta := rpc.NewPool(rpc.Endpoint{Addr: c.Addr, Key: key, TLS: true})
	defer meta.Close()
	tiers, err := rpc.Call(t.Context(), meta, wire.ListTiers, &wire.Empty{})
	check(t, err)
	expect.Equal(t, "the rules", len(tiers.List), 1)
	return tiers.List[0].Rule
}

func writeTier(t *testing.T, c *cluster.Cluster, admin *client.Client) {
	ctx := t.Context()
	check(t, errors.Join(admin.Mkdir(ctx, "/runs", 0o755), admin.WriteFile(ctx, "/runs/old", tiered, 0o644), admin.Chtimes(ctx, "/runs/old", when, when)))
	c.PFS("tier", "set", "--after", "7d", "--pool", string(hdd), "--parity", twoAndOne.String(), "--rate", "50M", "pfs:/runs")
	cluster.Await(t, "the file to be moved", func() bool { return getRule(t, c).MovedFiles == 1 })
}

func wantTier(t *testing.T, c *cluster.Cluster, admin *client.Client) {
	wantFile(t, admin, "/runs/old", tiered)
	wantPlaced(t, admin, "/runs/old", hdd, twoAndOne)
	expect.Equal(t, "the time of the moved file", stat(t, admin, "/runs/old").Mtim.Nano(), when.UnixNano())
	size := int64(len(tiered))
	want := &wire.TierRule{
		Folder: stat(t, admin, "/runs").Ino, After: int64(week * time.Second), Pool: string(hdd), Data: 2, Parity: 1, Rate: 50 << 20,
		MovedFiles: 1, MovedBytes: size, SavedBytes: -size / 2,
	}
	if got := getRule(t, c); !proto.Equal(got, want) {
		t.Errorf("the rule is %v, and should be %v", got, want)
	}
}
