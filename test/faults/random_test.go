package faults

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

var (
	faultsFlag   = flag.Int("faults", 0, "number of random faults (default 8, or 30 with PFS_TEST_LONG and no -short)")
	clustersFlag = flag.Int("clusters", 2, "number of clusters that share the random faults, up to 6 at once")
)

func TestRandomFaults(t *testing.T) {
	t.Parallel()
	seed, faults := gen.Seed(t), 30
	if testing.Short() || !testenv.LongRuns() {
		faults = 8
	}
	faults = cmp.Or(*faultsFlag, faults)
	for i := range *clustersFlag {
		t.Run(fmt.Sprint("seed=", seed+uint64(i)), func(t *testing.T) {
			s := newStorm(t, seed+uint64(i))
			s.startWorkload(seed + uint64(i))
			s.rage((faults + i) / *clustersFlag)
			s.finish()
		})
	}
}

// A storm is a run of random faults on a cluster that is being written and read.
type storm struct {
	*rig
	random   *rand.Rand
	mounts   []*cluster.Mount
	workload *cluster.Process
	counts   map[string]int
	history  []string
	// longestWait is for the writers, after a round.
	longestWait time.Duration
	// hit has the processes that this round's faults are on.
	hit         map[*cluster.Process]bool
	filesystems map[*cluster.Server]*cluster.Filesystem
	// fewestCopies is the fewest that any file has.
	fewestCopies int
	// settle, if it is set, waits for the outcome of this round's change of a mount's daemon.
	settle func()
}

// newStorm leaves out the files with one copy for every other seed.
func newStorm(t *testing.T, seed uint64) *storm {
	s := &storm{rig: start(t, 0), random: rand.New(rand.NewPCG(seed, 0)), counts: map[string]int{}, fewestCopies: 1 + int(seed%2)}
	s.filesystems = map[*cluster.Server]*cluster.Filesystem{}
	for _, kind := range slices.Repeat(cluster.Filesystems, 2) {
		server := s.newServer()
		s.filesystems[server] = server.GiveFilesystem(kind)
		server.Start()
	}
	return s
}

// A fault begins, and returns what ends it.
type fault struct {
	name  string
	begin func(*storm) (end func())
	// alone keeps other faults away while it lasts.
	alone bool
	// copies is the fewest with which a file outlives it.
	copies int
	// follower, if it is set, says which faults may begin beside this one, after it.
	follower func(name string) bool
}

func onNoClient(name string) bool {
	return !strings.Contains(name, "client") && !strings.Contains(name, "mount")
}

func onMeta(name string) bool {
	return strings.HasSuffix(name, " the metadata server") && !strings.HasPrefix(name, "cut")
}

var faults = []fault{
	{name: "kill an I/O server", begin: func(s *storm) func() { return kill(s.server().Process) }},
	{name: "kill an I/O server", begin: func(s *storm) func() { return kill(s.server().Process) }},
	{name: "freeze an I/O server", begin: func(s *storm) func() { return freeze(s.server().Process) }},
	{name: "stop an I/O server", begin: func(s *storm) func() { return stop(s.server().Process) }},
	{name: "kill the metadata server", begin: func(s *storm) func() { return kill(s.Meta.Process) }},
	{name: "freeze the metadata server", begin: func(s *storm) func() { return freeze(s.Meta.Process) }},
	{name: "stop the metadata server", begin: func(s *storm) func() { return stop(s.Meta.Process) }},
	// Nothing may delay the writes that a dead client had sent, which nobody waits for.
	{name: "kill a client", begin: func(s *storm) func() { return kill(s.client()) }, alone: true},
	{name: "crash a mount's daemon", begin: (*storm).crash, follower: onMeta},
	{name: "take over a mount", begin: (*storm).takeOver, follower: onNoClient},
	{name: "freeze a client", begin: func(s *storm) func() { return freeze(s.client()) }},
	{name: "cut a client from an I/O server", begin: func(s *storm) func() { return s.cut(s.client(), s.server()) }},
	{name: "cut a client from the metadata server", begin: func(s *storm) func() { return s.cut(s.client(), s.Meta) }},
	{name: "cut an I/O server from the metadata server", begin: func(s *storm) func() { return s.cut(s.server().Process, s.Meta) }},
	{name: "cut an I/O server from another", begin: func(s *storm) func() { return s.cut(s.server().Process, s.server()) }},
	{name: "fill a disk", begin: func(s *storm) func() { return s.server().FillDisk() }},
	{name: "freeze a disk", begin: (*storm).freezeDisk},
	{name: "drain an I/O server", begin: (*storm).drain, alone: true},
	// With another copy out of use, a bad block is a loss by right.
	{name: "flip bits", begin: (*storm).rot, alone: true},
	{name: "garble checksums", begin: (*storm).garble, alone: true},
	{name: "put back an older folder", begin: (*storm).rollBack, alone: true, copies: 2},
}

func kill(p *cluster.Process) func() {
	p.Kill()
	return p.Launch
}

func stop(p *cluster.Process) func() {
	p.Stop()
	return p.Launch
}

func freeze(p *cluster.Process) func() {
	p.Freeze()
	return p.Thaw
}

// server picks an I/O server that this round has left alone.
func (s *storm) server() *cluster.Server {
	for {
		if i := s.random.IntN(len(s.IO)); !s.hit[s.IO[i].Process] {
			s.hit[s.IO[i].Process] = true
			s.note("  server ", i+1)
			return s.IO[i]
		}
	}
}

func (s *storm) client() *cluster.Process { return s.anyMount().Process }

func (s *storm) anyMount() *cluster.Mount {
	i := s.random.IntN(len(s.mounts))
	s.note("  mount ", i+1)
	return s.mounts[i]
}

// takeOver may fail under another fault, and then the old daemon must go on.
func (s *storm) takeOver() func() {
	settle := s.anyMount().BeginTakeOver()
	s.settle = func() { s.note("  taken over: ", settle()) }
	return func() {}
}

// crash leaves the mount as it was, with a daemon that the storm can kill for good.
func (s *storm) crash() func() {
	m := s.anyMount()
	takeOver := func(flag string) {
		cluster.Await(s.t, "a take-over", func() bool { return m.BeginTakeOver(flag)() })
	}
	takeOver("--restart=true")
	s.pause(300 * time.Millisecond)
	restarted := m.BeginCrash()
	s.settle = func() {
		restarted()
		s.pause(300 * time.Millisecond)
		takeOver("--restart=false")
	}
	return func() {}
}

func (s *storm) cut(from *cluster.Process, to *cluster.Server) func() {
	reconnect, reset := s.proxies[to].cut(from.PID()), s.random.IntN(2) == 0
	return func() {
		if reset {
			s.proxies[to].reset()
		}
		reconnect()
	}
}

func (s *storm) drain() func() {
	addr := s.proxies[s.server()].addr
	s.PFS("drain", "--no-wait", addr)
	return func() { s.PFS("drain", "--cancel", addr) }
}

func (s *storm) note(parts ...any) {
	s.history = append(s.history, time.Now().Format("15:04:05.000 ")+fmt.Sprint(parts...))
}

func (s *storm) startWorkload(seed uint64) {
	s.mounts = []*cluster.Mount{s.mount(), s.mount()}
	for _, copies := range copyFolders {
		for folder, durable := range map[string]string{copies: "close", copies + atSync: "fsync"} {
			s.Run("mkdir", "-p", s.mounts[0].Path(folder), s.Path("model", folder))
			s.PFS("layout", "set", "--copies", copies, "--durable", durable, "--stripe-size", "64K", "--stripe-count", "3", s.mounts[0].Path(folder))
		}
	}
	self, err := os.Executable()
	check(s.t, err)
	s.workload = s.Daemon("workload", "working", self, fmt.Sprint(seed), fmt.Sprint(s.fewestCopies), s.Path("model"), s.mounts[0].Dir, s.mounts[1].Dir)
	s.workload.Env = []string{workloadVar + "=1"}
	s.workload.Start()
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Log("the last faults:\n" + strings.Join(s.history[max(0, len(s.history)-60):], "\n"))
		}
	})
}

// rage runs rounds of one or two faults. Half of them outlast the session timeout,
// and the next often begins while the cluster is still healing. After every other
// round, all writers must get on.
func (s *storm) rage(count int) {
	for rounds := 1; count > 0 && s.workload.Running(); rounds++ {
		s.SetLimit(3 * time.Minute)
		s.hit = map[*cluster.Process]bool{}
		round := s.choose(count)
		var ends []func()
		for _, f := range round {
			s.note(f.name)
			ends = append(ends, f.begin(s))
			s.counts[f.name]++
			count--
			s.pause(200 * time.Millisecond)
		}
		if s.random.IntN(2) == 0 {
			time.Sleep(sessionTimeout)
		}
		for _, i := range s.random.Perm(len(ends)) {
			s.pause(300 * time.Millisecond)
			s.note("end: ", round[i].name)
			ends[i]()
		}
		s.awaitReady()
		if rounds%2 == 0 {
			s.awaitLap()
		}
		s.pause(500 * time.Millisecond)
	}
}

func (s *storm) awaitReady() {
	s.Meta.AwaitReady()
	for _, server := range s.IO {
		server.AwaitReady()
	}
	if s.settle != nil {
		s.settle()
		s.settle = nil
	}
	for _, m := range s.mounts {
		m.AwaitReady()
	}
}

func (s *storm) awaitLap() {
	laps := func() int { return strings.Count(s.workload.Output(), lapMark) }
	before, began := laps(), time.Now()
	// The limit lets a stuck call time out and log its cause, and then has all stacks printed.
	for s.SetLimit(90 * time.Second); laps() == before && s.workload.Running(); {
		time.Sleep(20 * time.Millisecond)
	}
	s.note("all writers have got on")
	s.longestWait = max(s.longestWait, time.Since(began))
}

func (s *storm) choose(most int) []fault {
	survivable := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.copies > s.fewestCopies })
	first, second := survivable[s.random.IntN(len(survivable))], survivable[s.random.IntN(len(survivable))]
	if second.follower != nil {
		first, second = second, first
	}
	if most == 1 || first.alone || second.alone || onMeta(first.name) && onMeta(second.name) || first.follower != nil && !first.follower(second.name) {
		return []fault{first}
	}
	return []fault{first, second}
}

func (s *storm) pause(most time.Duration) { time.Sleep(time.Duration(s.random.Int64N(int64(most)))) }

// awaitCleanStatus waits until status shows no problem, no damage and empty quarantines.
func (s *storm) awaitCleanStatus() {
	var last status
	defer func() {
		if s.t.Failed() {
			s.t.Logf("the last status: %+v", last)
		}
	}()
	cluster.Await(s.t, "a clean status", func() bool {
		last = s.status()
		left := len(last.Problems) + last.DamagedFiles + last.Groups.Auditing
		for _, server := range last.Servers {
			left += server.Quarantine.Objects
		}
		return left == 0
	})
}

// finish checks the files once more, through a client that has cached nothing.
func (s *storm) finish() {
	s.SetLimit(3 * time.Minute)
	s.workload.Stop()
	s.wantSound()
	s.PFS("trash", "empty", "pfs:/") // a quarantine may keep an entry until its file is gone for good
	s.awaitCleanStatus()
	c := s.dial()
	models, err := filepath.Glob(s.Path("model", "*", "*"))
	if check(s.t, err); len(models) == 0 {
		s.t.Fatal("the workload left no model")
	}
	for _, path := range models {
		want, err := os.ReadFile(path)
		check(s.t, err)
		c.want(strings.TrimPrefix(path, s.Path("model")), want)
	}
	for _, name := range slices.Sorted(maps.Keys(s.counts)) {
		s.t.Logf("%4d times: %s", s.counts[name], name)
	}
	lines := strings.Split(strings.TrimSpace(s.workload.Output()), "\n")
	s.t.Logf("%s; the writers got on within %v", strings.TrimLeft(lines[len(lines)-1], lapMark), s.longestWait.Round(time.Millisecond))
}
