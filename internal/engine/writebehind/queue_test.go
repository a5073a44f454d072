package writebehind

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
)

// A fixture is a queue whose batches are sent by noting them.
type fixture struct {
	Queue
	pool *Pool
	sent []*Batch
}

func newFixture() *fixture { return &fixture{pool: NewPool(monitor.New(time.Minute), 8*MaxBatch)} }

func (x *fixture) send() {
	b, _ := x.TakeOpen()
	x.sent = append(x.sent, b)
}

func (x *fixture) write(p []byte, off int64, staged *Batch) {
	if x.Append(x.pool, &session.Session{}, p, off, staged, x.send) {
		x.send()
	}
}

func TestBatchKeepsTheOrderAndJoinsNeighbours(t *testing.T) {
	x := newFixture()
	x.write([]byte("ab"), 100, nil)
	x.write([]byte("cd"), 102, nil)
	x.write([]byte("e"), 0, nil)
	if x.Touches(extent.Between(1, 100)) || !x.Touches(extent.Between(103, 200)) {
		t.Error("the queue is wrong about which bytes it has")
	}
	x.send()
	var got []string
	for s := range x.sent[0].Segments() {
		got = append(got, fmt.Sprintf("%s@%d", s.Buf, s.Offset))
	}
	if !slices.Equal(got, []string{"abcd@100", "e@0"}) || x.Reach() != 104 {
		t.Errorf("sent %v, up to %d", got, x.Reach())
	}
}

func TestBatchesGrowAndGiveAllMemoryBack(t *testing.T) {
	x, p := newFixture(), make([]byte, 32<<10)
	for i := range 43 {
		x.write(p, int64(i*len(p)), nil)
	}
	var sizes []int64
	for _, b := range x.sent {
		sizes = append(sizes, b.Len())
		x.End(x.pool, b)
	}
	x.DiscardOpen(x.pool)
	if !slices.Equal(sizes, []int64{minBatch, 4 * minBatch, MaxBatch}) || !x.Empty() || x.Buffered() != 0 || x.pool.Used() != 0 {
		t.Errorf("sent %v, and %d bytes are left in %d", sizes, x.Buffered(), x.pool.Used())
	}
}

func TestBatchWaitsOnlyForThoseThatOverlap(t *testing.T) {
	x := newFixture()
	first, _ := x.Begin(extent.Between(0, 10))
	x.Begin(extent.Between(20, 30))
	_, earlier := x.Begin(extent.Between(5, 20))
	if !slices.Equal(earlier, []*Batch{first}) || AllEnded(earlier) {
		t.Errorf("waits for %v", earlier)
	}
	if x.End(x.pool, first); !AllEnded(earlier) {
		t.Error("waits for a batch that has ended")
	}
}

func TestStagedBatchIsFreedUnlessTaken(t *testing.T) {
	x, p := newFixture(), bytes.Repeat([]byte("x"), LargeWrite)
	x.pool.mon.Lock()
	defer x.pool.mon.Unlock()
	taken, unused := x.pool.Stage(p), x.pool.Stage(p)
	x.write(p, 0, taken)
	x.pool.Unstage(taken)
	x.pool.Unstage(unused)
	if !slices.Equal(x.sent, []*Batch{taken}) || !bytes.Equal(taken.segments[0].Buf, p) || x.pool.Used() != LargeWrite {
		t.Errorf("sent %d batches, with %d bytes in use", len(x.sent), x.pool.Used())
	}
}
