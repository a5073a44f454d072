package fuse

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"
)

var seed = flag.Uint64("seed", rand.Uint64(), "seed of the random test")

// One thread asks for attributes again and again, while invalidations and changes of
// size fall between the steps of its calls. The model is the kernel's rule: a
// reply is discarded if there has been an invalidation since the call began.
func TestSureKernelCopyIsTrue(t *testing.T) {
	t.Logf("seed %d", *seed)
	random, now := rand.New(rand.NewPCG(*seed, 0)), time.Unix(1e9, 0)
	actual := keyAttrs{mode: 1}
	b, inKernel, invalidations, sure := firstCopy(actual), actual, 0, 0
	meanwhile := func() {
		now = now.Add(1 + time.Duration(random.Int64N(int64(replyLag/2))))
		if b.sure(now) {
			if sure++; b.value != inKernel {
				t.Fatalf("sure of %+v, but the kernel has %+v", b.value, inKernel)
			}
		}
		switch random.IntN(12) {
		case 0:
			actual.size = random.Int64N(3)
		case 1:
			invalidations++
			b.invalidated(now, now)
		}
		now = now.Add(1)
	}
	const calls = 100_000
	for range calls {
		began := invalidations
		meanwhile()
		r := request{thread: 1, arrived: now}
		meanwhile()
		told := actual
		b.tell(r, told, now)
		meanwhile()
		if invalidations == began {
			inKernel = told
		}
		for range random.IntN(4) {
			meanwhile()
		}
	}
	if sure < calls/2 {
		t.Errorf("sure only %d times in %d calls", sure, calls)
	}
}
