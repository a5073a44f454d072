package journal

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
)

// writers each pause for about the same time between their changes, on a fake clock.
type writers struct {
	count         int
	commit, pause time.Duration
}

// run returns how many commits' time a change took on average, and the changes in a commit.
func (w writers) run(t *testing.T) (latency, perCommit float64) {
	const changes = 200
	synctest.Test(t, func(t *testing.T) {
		disk := newSlowStore()
		disk.sync = func() { time.Sleep(w.commit) }
		var guard sync.Mutex
		var waited atomic.Int64
		j := New(disk, 1<<20, &guard)
		var all sync.WaitGroup
		for writer := range w.count {
			all.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(writer)))
				for range changes {
					time.Sleep(w.pause/2 + time.Duration(random.Int64N(int64(w.pause))))
					began := time.Now()
					guard.Lock()
					batch := j.Append([]Write{{Key: fmt.Sprint(writer)}})
					guard.Unlock()
					if err := j.Wait(batch); err != nil {
						t.Error(err)
					}
					waited.Add(int64(time.Since(began)))
				}
			})
		}
		all.Wait()
		total := float64(w.count * changes)
		latency, perCommit = float64(waited.Load())/total/float64(w.commit), total/float64(disk.applies)
	})
	t.Logf("%+v: a change takes %.2f commits, and a commit has %.2f changes", w, latency, perCommit)
	return latency, perCommit
}

func TestBusyWritersShareEachSlowCommit(t *testing.T) {
	for _, count := range []int{2, 8, 24} {
		latency, perCommit := writers{count, 4 * time.Millisecond, time.Millisecond}.run(t)
		if latency > 1.25 || perCommit < 0.9*float64(count) {
			t.Errorf("%d writers take turns", count)
		}
	}
}

func TestALoneWriterIsNeverDelayed(t *testing.T) {
	latency, _ := writers{1, 4 * time.Millisecond, time.Millisecond}.run(t)
	expect.Equal(t, "the commits that a change takes", latency, 1)
}

// With no delay at all, a change waits for half a commit on average if the store is busy, and then for its own.
func TestWritersThatComeAndGoLoseLittleToDelays(t *testing.T) {
	for _, w := range []writers{{2, 4 * time.Millisecond, 12 * time.Millisecond}, {8, 4 * time.Millisecond, 6 * time.Millisecond}, {8, 4 * time.Millisecond, 40 * time.Millisecond}} {
		if latency, _ := w.run(t); latency > 1.6 {
			t.Errorf("%+v wait too long", w)
		}
	}
}

func TestSmallBatchesGrowDuringAFastSync(t *testing.T) {
	if _, perCommit := (writers{8, 100 * time.Microsecond, 20 * time.Microsecond}).run(t); perCommit < 3.5 {
		t.Error("writers that came during one sync did not share the next")
	}
}
