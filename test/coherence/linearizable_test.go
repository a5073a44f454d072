package coherence

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

var (
	ops       = flag.Int("ops", 1200, "the calls of each player in TestHistoryIsLinearizable")
	takeOvers = flag.Int("takeovers", defaultTakeOvers(), "the take-overs in TestHistoryIsLinearizableThroughTakeOvers, over both settings of --durable")
)

// Files start inline, and grow over a few stripe units.
const unit, maxSize = 8 * kib, 40 * kib

func TestHistoryIsLinearizable(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	inBothModes(t, checkHistory)
}

func checkHistory(t *testing.T, c *cluster.Cluster) {
	history, err := record(t, c, rounds(*ops), nil)
	check(t, err)
	wantLinearizable(t, history)
}

func defaultTakeOvers() int {
	if testenv.LongRuns() {
		return 100
	}
	return 16
}

func TestHistoryIsLinearizableThroughTakeOvers(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	inBothModes(t, func(t *testing.T, c *cluster.Cluster) {
		history, err := record(t, c, 0, func(a, b *cluster.Mount) {
			for range rounds(rounds(*takeOvers / 4)) {
				first, second := a.BeginTakeOver(), b.BeginTakeOver()
				if !first() || !second() {
					t.Fatal("a take-over failed")
				}
			}
		})
		check(t, err)
		wantLinearizable(t, history)
	})
}

func wantLinearizable(t *testing.T, history []porcupine.Operation) {
	for _, part := range model.Partition(history) {
		if result, info := porcupine.CheckOperationsVerbose(model, part, 2*time.Minute); result != porcupine.Ok {
			t.Errorf("porcupine says %s, at the end of:\n%s", result, explain(part, info))
		}
	}
}

func TestHistoryIsNotLinearizableWithoutRecall(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	if testing.Short() {
		t.Skip("builds another pfsd")
	}
	testenv.FUSE(t)
	c := cluster.New(t, cluster.Config{Servers: 3})
	c.Meta.Args[0] = c.Path("pfsd-norecall")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-tags=pfs_norecall", "-o", c.Meta.Args[0], "../../cmd/pfsd")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	c.Meta.Start()
	for _, server := range c.IO {
		server.Start()
	}
	// Calls may fail here, but only wrong results from before that count.
	history, _ := record(t, c, 100, nil)
	var wrongNames, wrongData bool
	for _, part := range model.Partition(history) {
		if porcupine.CheckOperationsTimeout(model, part, time.Minute) == porcupine.Illegal {
			isNames := part[0].Input.(step).file == namespace
			wrongNames, wrongData = wrongNames || isNames, wrongData || !isNames
		}
	}
	if !wrongNames || !wrongData {
		t.Errorf("found wrong names: %t, wrong data: %t; want both", wrongNames, wrongData)
	}
}

// record returns the history of two mounts and one Go client, with two players,
// and the first error of each player. If beside is not nil, they play for as long as that runs.
func record(t *testing.T, c *cluster.Cluster, calls int, beside func(a, b *cluster.Mount)) ([]porcupine.Operation, error) {
	seed := gen.Seed(t)
	api := c.Dial()
	check(t, api.SetLayout(t.Context(), "/", layout.Layout{StripeSize: unit}))
	a, b := c.Mount(), c.Mount()
	clients := [players]actor{mounted(a.Dir), mounted(b.Dir), native{t.Context(), api}, native{t.Context(), api}}
	var histories [players][]porcupine.Operation
	began := time.Now()
	play := func(id int, call func() ([]step, error)) error {
		from := time.Since(began)
		steps, err := call()
		to := time.Since(began)
		if err != nil {
			steps = []step{failed(steps[0].file, err)}
		}
		for _, s := range steps {
			histories[id] = append(histories[id], porcupine.Operation{ClientId: id, Input: s, Call: int64(from), Return: int64(to)})
		}
		return err
	}
	var all [players]*player
	for id, client := range clients {
		all[id] = &player{id: id, client: client, random: newRand(seed, id)}
	}
	for name := range dataFiles {
		check(t, play(0, func() ([]step, error) { return all[0].create(name) }))
		open := func(p *player, flags int) file {
			f, err := p.client.open(fmt.Sprint(name), flags)
			check(t, err)
			t.Cleanup(func() { f.Close() })
			return f
		}
		// These get the page cache, as the file has no writer yet.
		for _, p := range all[:2] {
			p.files[name].cached = open(p, os.O_RDONLY)
		}
		for _, p := range all {
			p.files[name].direct, p.files[name].appender = open(p, os.O_RDWR), open(p, os.O_WRONLY|os.O_APPEND)
		}
	}
	var failures [players]error
	var playing sync.WaitGroup
	var goOn atomic.Bool
	goOn.Store(beside != nil)
	for id := range players {
		playing.Go(func() {
			for i := 0; i < calls || goOn.Load(); i++ {
				failures[id] = cmp.Or(failures[id], play(id, all[id].move()))
				if beside != nil {
					time.Sleep(time.Millisecond) // or the history would take longer to check than to make
				}
			}
		})
	}
	func() {
		defer playing.Wait()
		defer goOn.Store(false)
		if beside != nil {
			beside(a, b)
		}
	}()
	return slices.Concat(histories[:]...), errors.Join(failures[:]...)
}

// explain lists the calls up to the first that fits into no order.
func explain(history []porcupine.Operation, info porcupine.LinearizationInfo) (text string) {
	placed := 0
	for _, order := range info.PartialLinearizations()[0] {
		placed = max(placed, len(order))
	}
	slices.SortFunc(history, func(a, b porcupine.Operation) int { return int(a.Call - b.Call) })
	for _, op := range history[max(0, placed-25):min(len(history), placed+players)] {
		text += fmt.Sprintf("%12v to %12v, player %d: %s\n", time.Duration(op.Call), time.Duration(op.Return), op.ClientId, op.Input.(step).text)
	}
	return text
}
