package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
)

const (
	rounds         = 5
	sessionTimeout = 3 * time.Second
	clientTimeout  = 5 * time.Second
	// patience is how long anything may take that has nothing in its way.
	patience = 3 * time.Minute
)

// A world is one seed's cluster, with its clients and what is true of its files.
//
// One mutex guards it all. Every goroutine of the simulator holds it, except inside
// unlocked and what calls that, so the model never sees half of a step.
type world struct {
	t       *testing.T
	seed    uint64
	dir     string
	key     auth.Key
	net     *network
	trace   *trace
	ctx     context.Context // ends at the first violation
	abort   context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	meta    *node
	servers []*node
	clients []*client
	// admin reaches the metadata server over a link that no fault touches.
	admin  *rpc.Pool
	files  []*file // nil where a slot has none at the moment
	copies copies
	// atSync is set if the root is durable only at fsync. calmSince is when the cluster last settled,
	// or zero if a fault has begun since.
	atSync    bool
	promises  []*promise
	calmSince time.Time
	// pooled is set if the servers are in two pools.
	pooled, swappingPools bool
	// setBack is how the round is to end with an older namespace, or nil.
	setBack func()
	// scrubbedAt is when all copies were last known to be repaired.
	scrubbedAt time.Time
	serial     int
	counts     map[string]int
}

func newWorld(t *testing.T, seed uint64, dir string) *world {
	w := &world{t: t, seed: seed, dir: dir, key: auth.Generate(), net: newNetwork(), trace: newTrace(), counts: map[string]int{}}
	w.ctx, w.abort = context.WithCancel(context.Background())
	if err := w.key.Save(w.keyFile()); err != nil {
		t.Fatal(err)
	}
	return w
}

func (w *world) keyFile() string { return filepath.Join(w.dir, "key") }

func (w *world) run(kinds []kind) {
	w.mu.Lock()
	r := rand.New(rand.NewPCG(w.seed, 0))
	w.atSync, w.pooled = w.seed%2 == 0, w.seed%3 == 0
	w.build(r)
	for round := 0; round < rounds && w.ctx.Err() == nil; round++ {
		w.logf("round %d", round)
		w.round(r, kinds)
	}
	w.end()
}

// end stops everything, and lets go of the mutex.
func (w *world) end() {
	if *traceFlag && !w.t.Failed() {
		w.t.Log(w.trace.format(nil))
	}
	w.counts["simulated seconds"] = int(time.Since(w.trace.began).Seconds())
	w.abort()
	for _, n := range append(w.servers, w.meta) {
		n.kill()
	}
	for _, c := range w.clients {
		c.kill()
	}
	w.admin.Close()
	w.mu.Unlock()
	w.running.Wait()
	// The fake clock stops with this goroutine, and some timers have yet to end theirs.
	time.Sleep(patience)
}

func (w *world) build(r *rand.Rand) {
	w.meta = w.newNode("meta", fork(r))
	w.copies.init(w)
	w.meta.healAfter, w.meta.groupsPerHome = pick(r, 8*time.Second, 10*time.Minute), pick(r, 1, 1, 1, 2)
	w.admin = rpc.NewPool(rpc.Endpoint{Addr: w.meta.addr, Dial: w.net.plug("admin", 0).Dial, Key: w.key, TLS: true, Timeout: 20 * time.Second})
	servers := 3 + r.IntN(2)
	if w.pooled {
		servers = poolSize * len(simPools)
	}
	for i := range servers {
		n := w.newNode(fmt.Sprint("io", i+1), fork(r))
		if w.pooled {
			n.pool = simPools[i/poolSize]
		}
		w.servers = append(w.servers, n)
		w.require(n.name+" to start", n.serving)
	}
	for i := range 3 {
		c := w.newClient(fmt.Sprint("client", i+1))
		w.clients = append(w.clients, c)
		w.require(c.name+" to connect", c.connected)
	}
	if w.atSync {
		w.makeRootDurableAtFsync(fork(r))
	}
	w.files, w.calmSince = make([]*file, 10), time.Now()
	for slot := range w.files {
		w.create(fork(r), slot)
	}
}

// round has a few faults overlap while the clients work, and then checks everything.
func (w *world) round(r *rand.Rand, kinds []kind) {
	var faults, workers sync.WaitGroup
	working := true
	// The other files stay as they are, so that what befalls them is not overwritten.
	for _, slot := range r.Perm(len(w.files))[:4] {
		r := fork(r)
		w.spawn(&workers, func() {
			for w.sleep(between(r, 0, 700*time.Millisecond)) && working {
				w.step(r, slot)
			}
		})
	}
	start, spread := time.Second, pick(r, time.Second, 3*time.Second)
	for range 2 + r.IntN(pick(r, 5, 20)) {
		start += between(r, 0, spread)
		k, r, start := drawKind(r, kinds), fork(r), start
		w.spawn(&faults, func() {
			if !w.sleep(start) {
				return
			}
			w.review()
			if w.calmSince = (time.Time{}); k.inject(w, r) {
				w.counts["faults"]++
				w.counts["fault "+k.name]++
			}
		})
	}
	w.unlocked(faults.Wait)
	w.sleep(between(r, 0, 2*time.Second))
	working = false
	w.unlocked(workers.Wait)
	w.settle(fork(r))
}

func (w *world) unlocked(wait func()) {
	w.mu.Unlock()
	defer w.mu.Lock()
	wait()
}

func (w *world) spawn(group *sync.WaitGroup, work func()) {
	group.Go(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		work()
	})
}

// sleep reports false once the run is over.
func (w *world) sleep(d time.Duration) bool {
	w.unlocked(func() {
		select {
		case <-time.After(d):
		case <-w.ctx.Done():
		}
	})
	return w.ctx.Err() == nil
}

// within reports whether a condition comes true in time.
func (w *world) within(limit time.Duration, holds func() bool) bool {
	for end := time.Now().Add(limit); !holds(); {
		if time.Now().After(end) || !w.sleep(250*time.Millisecond) {
			return false
		}
	}
	return true
}

func (w *world) require(what string, holds func() bool) bool {
	ok := w.within(patience, holds)
	if !ok {
		w.violation(nil, "waited in vain for %s", what)
	}
	return ok
}

// violation fails the seed. f is the file that it is about, if there is one.
func (w *world) violation(f *file, format string, args ...any) {
	if w.ctx.Err() != nil {
		return
	}
	w.abort()
	test, _, _ := strings.Cut(w.t.Name(), "/")
	w.t.Errorf("%s\n%s\nVIOLATION in seed %d: %s\nTo run it again: go test ./test/sim -run %[7]s -count 20 -seed %[3]d -only '%[5]s' -without '%[6]s'",
		w.trace.format(f), w.copies.describe(f), w.seed, fmt.Sprintf(format, args...), *onlyFlag, *withoutFlag, test)
}

func (w *world) logf(format string, args ...any) { w.trace.log("sim").Sugar().Infof(format, args...) }

// fork gives a goroutine a source of its own, so that the order of goroutines changes no choice.
func fork(r *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(r.Uint64(), r.Uint64())) }

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func between[T ~int64](r *rand.Rand, lo, hi T) T { return lo + T(r.Int64N(int64(hi-lo)+1)) }
