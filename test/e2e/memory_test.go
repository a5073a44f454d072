package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestStreamingStaysWithinTheMemoryBound(t *testing.T) {
	if cluster.Race() {
		t.Skip("the race detector multiplies memory")
	}
	const bound, blocks = 32 * mib, 384
	c := start(t)
	m := c.Mount("--memory", fmt.Sprint(bound))
	idle := m.Number("status", "VmRSS") * kib

	// A writer that is faster than a server has to be held back.
	c.IO[0].Freeze()
	dd := c.Daemon("dd", "", "dd", "if=/dev/zero", "of="+m.Path("f"), "bs=1M", fmt.Sprint("count=", blocks))
	dd.Launch()
	var written int64
	cluster.Await(t, "dd to be held back", func() bool {
		time.Sleep(100 * time.Millisecond)
		before := written
		written = dd.Number("io", "wchar")
		return written > 0 && written == before
	})
	c.IO[0].Thaw()
	expect.Equal(t, "status of dd", dd.Wait(), 0)
	c.Run("cmp", "-n", fmt.Sprint(blocks*mib), m.Path("f"), "/dev/zero")

	// The bound is on buffers that are in use. Garbage and the runtime may double it.
	grown := m.Number("status", "VmHWM")*kib - idle
	t.Logf("dd was held at %d MiB; the mount took %d MiB when idle, and grew by %d MiB", written/mib, idle/mib, grown/mib)
	if grown > 2*bound {
		t.Errorf("the mount grew by %d MiB under a bound of %d MiB", grown/mib, bound/mib)
	}
}
