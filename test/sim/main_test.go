// The post-quantum key exchange would double the cost of each of many connections.
//go:debug tlsmlkem=0

package sim

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/testenv/gen"
)

var (
	faultsFlag  = flag.Int("faults", 0, "run seeds until this many faults have happened")
	forFlag     = flag.Duration("for", 0, "run the seeds of each test for this long (default a few seconds, unless -seed or -faults is given)")
	onlyFlag    = flag.String("only", "", "the kinds of fault to use, with commas between (default all)")
	withoutFlag = flag.String("without", "", "the kinds of fault to leave out")
	failsFlag   = flag.Int("failures", 1, "stop after this many seeds have failed")
	traceFlag   = flag.Bool("trace", false, "print the whole trace of each seed")
	stuckFlag   = flag.Duration("stuck", 3*time.Minute, "the real time after which a seed must have stopped the fake clock")
)

func TestMain(m *testing.M) {
	// A server that went round its dialer must fail here, and reach no real network.
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("this connection does not use the simulated network")
	}}
	// The heap is small and short-lived, so the default would spend a third of the time collecting.
	debug.SetGCPercent(400)
	os.Exit(m.Run())
}

// A campaign hands out seeds until it has had enough.
type campaign struct {
	mu           sync.Mutex
	first, seeds uint64
	until        time.Time
	failures     int
	counts       map[string]int
}

func (c *campaign) next() (seed uint64, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.failures >= *failsFlag:
	case *faultsFlag > 0:
		ok = c.counts["faults"] < *faultsFlag
	default:
		ok = c.seeds == 0 || time.Now().Before(c.until)
	}
	if ok {
		c.seeds++
	}
	return c.first + c.seeds - 1, ok
}

func (c *campaign) note(counts map[string]int, passed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for what, n := range counts {
		c.counts[what] += n
	}
	if !passed {
		c.failures++
	}
}

func TestSimulation(t *testing.T) {
	kinds, err := chooseKinds(*onlyFlag, *withoutFlag)
	if err != nil {
		t.Fatal(err)
	}
	runSeeds(t, 15*time.Second, func(w *world) { w.run(kinds) })
}

// runSeeds runs as many seeds as the flags ask for, or else seeds for the usual time.
func runSeeds(t *testing.T, usual time.Duration, run func(*world)) {
	began := time.Now()
	c := &campaign{first: 1, until: began.Add(*forFlag), counts: map[string]int{}}
	seedGiven := false
	flag.Visit(func(f *flag.Flag) { seedGiven = seedGiven || f.Name == "seed" })
	if seedGiven || *faultsFlag > 0 {
		c.first = gen.Seed(t)
	}
	if *forFlag == 0 && !seedGiven {
		c.until = began.Add(usual)
	}
	var runners sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		runners.Go(func() {
			for seed, ok := c.next(); ok; seed, ok = c.next() {
				var counts map[string]int
				passed := t.Run(fmt.Sprint(seed), func(t *testing.T) { counts = simulate(t, seed, run) })
				c.note(counts, passed)
			}
		})
	}
	runners.Wait()
	var summary []string
	for _, what := range slices.Sorted(maps.Keys(c.counts)) {
		summary = append(summary, fmt.Sprintf("%s: %d", what, c.counts[what]))
	}
	t.Logf("%d seeds from %d in %v, of which %d failed\n%s", c.seeds, c.first, time.Since(began).Round(time.Second), c.failures, strings.Join(summary, "\n"))
}

// simulate runs one seed, and returns how often each thing happened in it.
func simulate(t *testing.T, seed uint64, run func(*world)) (counts map[string]int) {
	watchdog := time.AfterFunc(*stuckFlag, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("seed %d is stuck: look for a goroutine that spins, or waits for a sync.Mutex whose holder waits for time to pass", seed))
	})
	defer watchdog.Stop()
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, seed, dir)
		run(w)
		counts = w.counts
	})
	return counts
}
