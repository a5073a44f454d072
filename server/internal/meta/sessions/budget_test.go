package sessions

import (
	"runtime"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn/txntest"
)

func TestTheLeaseBudgetFollowsMemoryAndTheTimeToReclaim(t *testing.T) {
	expect.Equal(t, "with unknown memory", LeaseBudget(0, timeout), 1<<20)
	expect.Equal(t, "with 16 MiB", LeaseBudget(16<<20, timeout), 1<<16)
	expect.Equal(t, "with 3 GiB", LeaseBudget(3<<30, timeout), 2<<20)
	expect.Equal(t, "with 96 GiB", LeaseBudget(96<<30, timeout), 5_000_000)
	expect.Equal(t, "with 96 GiB and a long timeout", LeaseBudget(96<<30, 5*time.Minute), 64<<20)
}

// restarted returns a table in its grace period, and a function by which its sessions in
// turn reclaim count leases, each on an inode of its own.
func restarted(t testing.TB) (_ *Table, reclaim func(count int)) {
	const sessions, part = 16, 8192
	db, cluster := txntest.New(t), new(openCluster)
	table, err := Load(db, cluster, timeout, zap.NewNop())
	expect.NoError(t, err)
	for range sessions {
		_, err := table.Open(t.Context(), &wire.OpenSessionRequest{})
		expect.NoError(t, err)
	}
	cluster.super.Epoch++
	table, err = Load(db, cluster, timeout, zap.NewNop())
	expect.NoError(t, err)
	return table, func(count int) {
		for first := 0; first < count; first += part {
			req := &wire.ReclaimRequest{Session: uint64(1 + first/part%sessions), Reclaim: table.firstSeq()}
			for ino := first; ino < min(first+part, count); ino++ {
				req.Leases = append(req.Leases, &wire.Held{Ino: uint64(ino), Lease: wire.Lease_LEASE_READ})
			}
			_, err := table.Reclaim(t.Context(), req)
			expect.NoError(t, err)
		}
	}
}

func TestALeaseTakesNoMoreMemoryThanTheBudgetAssumes(t *testing.T) {
	const count = 120_000 // just past a size at which Go's maps grow
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	table, reclaim := restarted(t)
	before := live()
	reclaim(count)
	if each := (live() - before) / count; each > leaseBytes || table.Leases() != count {
		t.Errorf("%d leases take %d bytes each", table.Leases(), each)
	}
}

// Run this with -benchtime 5000000x, since a large table is slower than a small one.
func BenchmarkReclaim(b *testing.B) {
	_, reclaim := restarted(b)
	b.ResetTimer()
	reclaim(b.N)
}
