package engine

import (
	"os"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/engine/sweep"
	"github.com/pfs/pfs/internal/wire"
)

func TestSharedLeaseIsKeptWhileAnotherWrites(t *testing.T) {
	config, ctx := startCluster(t), t.Context()
	mine := create(t, dial(t, config), "f")
	theirs := must(dial(t, config).Open(ctx, mine.Ino(), os.O_RDWR))
	e, n := mine.e, mine.n
	// write returns the lease that this client has afterwards.
	write := func(files ...*File) (lease wire.Lease, seq uint64) {
		for _, f := range files {
			must(f.Write(ctx, []byte("x"), chunkSize, 0))
		}
		e.mon.Lock()
		defer e.mon.Unlock()
		return n.lease.Held(), n.lease.Seq()
	}

	// A client that is held up may give up its lease all the same, hence the tries.
	var since time.Time
	var kept uint64
	for regrants := 0; since.IsZero() || time.Since(since) < sharingInterval+2*sweep.Interval; {
		if lease, seq := write(theirs, mine); !lease.Shared() {
			since = time.Time{}
		} else if seq != kept {
			if regrants++; regrants > 2*tries {
				t.Fatal("the lease is given up and asked for again and again")
			}
			since, kept = time.Now(), seq
		}
	}

	check(t, theirs.Close(ctx))
	for deadline := time.Now().Add(time.Minute); ; {
		if lease, _ := write(mine); lease == wire.Lease_LEASE_EXCLUSIVE {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("a lone writer still has %v", lease)
		}
	}
}
