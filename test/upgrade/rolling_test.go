package upgrade

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/testenv/pgtest"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestRollingUpgrade(t *testing.T) {
	t.Parallel()
	for name, database := range map[string]func(*testing.T) string{
		"pebble": func(*testing.T) string { return "" },
		"postgres": func(t *testing.T) string {
			testenv.Long(t)
			pair := pgtest.Start(t)
			return pair.URL(pair.NewDatabase())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startWork(startRelease(t, 3, database(t)))
			r.SetLimit(8 * time.Minute)
			r.upgradeMetadataFirst()
			r.goBack()
			r.upgradeMetadataLast()
			r.finishThroughACrash()
			r.wantReleaseShutOut()
			r.wantAllData()
		})
	}
}

// A rollout is a site under a workload, which uses a mount of each build throughout.
type rollout struct {
	*site
	mounts   []*cluster.Mount
	workload *cluster.Process
	// kept has files that are written once, at each stage.
	kept map[string][]byte
}

func startWork(s *site) *rollout {
	r := &rollout{site: s, mounts: []*cluster.Mount{s.mount(s.old, "old"), s.mount(s.today, "today")}, kept: map[string][]byte{}}
	for name, copies := range map[string]string{"one": "1", "two": "2"} {
		s.Run("mkdir", r.mounts[0].Path(name))
		s.pfs(s.old, "layout", "set", "--copies", copies, "--stripe-size", "64K", r.mounts[0].Path(name))
	}
	self, err := os.Executable()
	check(s.t, err)
	r.workload = s.Daemon("workload", lapMark, self, s.Path("models"), r.mounts[0].Dir, r.mounts[1].Dir)
	r.workload.Env = []string{workloadVar + "=1"}
	r.workload.Start()
	r.keep("release", s.old)
	return r
}

// keep writes a file that is striped over every server.
func (r *rollout) keep(stage string, b build) {
	name := "one/" + stage
	r.kept[name] = gen.Bytes(uint64(len(r.kept)), 300<<10)
	cluster.Put(r.t, r.Path("source"), r.kept[name])
	r.pfs(b, "cp", r.Path("source"), "pfs:/"+name)
}

// settle waits for a sound cluster, as an admin does, and then for a whole lap of the workload.
func (r *rollout) settle() {
	r.t.Helper()
	r.await(r.old, "status")
	laps := func() int { return strings.Count(r.workload.Output(), lapMark) }
	before := laps()
	cluster.Await(r.t, "a lap of the workload", func() bool {
		if !r.workload.Running() {
			r.t.Fatalf("the workload has ended")
		}
		return laps() >= before+2
	})
}

// replace ends a server's process by stop, and starts one of a build in its place.
func (r *rollout) replace(server *cluster.Server, stop func(*cluster.Process), b build) {
	r.t.Helper()
	stop(server.Process)
	if b.run(server); slices.Contains(r.metas, server) {
		r.launchMeta(server)
	} else {
		server.Start()
	}
	r.settle()
}

var stop, kill = (*cluster.Process).Stop, (*cluster.Process).Kill

// replaceMetas takes the standby first.
func (r *rollout) replaceMetas(end func(*cluster.Process), b build) {
	active := r.active()
	for _, m := range r.metas {
		if m != active {
			r.replace(m, stop, b)
		}
	}
	r.replace(active, end, b)
}

func (r *rollout) upgradeMetadataFirst() {
	r.refused("the metadata server runs an older pfs", "upgrade", "--finish")
	r.replaceMetas(kill, r.today)
	r.replace(r.IO[0], stop, r.today)
	r.replace(r.IO[1], kill, r.today)
	r.replace(r.IO[2], kill, r.old) // it catches up from servers of today
	r.replace(r.IO[0], kill, r.today)
	r.awaitObstacles("I/O server 3 runs an older pfs")
	r.refused("I/O server 3 runs an older pfs", "upgrade", "--finish")
	r.replace(r.IO[2], stop, r.today)
	r.AddIO().Start()
	r.settle()
	r.keep("upgraded", r.today)
	r.awaitObstacles()
}

// goBack includes the server whose folder today's program has made.
func (r *rollout) goBack() {
	r.replaceMetas(stop, r.old)
	r.replace(r.IO[0], kill, r.today) // with the release's metadata server
	for i, server := range r.IO {
		r.replace(server, []func(*cluster.Process){stop, kill}[i%2], r.old)
	}
	r.keep("back", r.old)
	r.wantKept()
}

func (r *rollout) upgradeMetadataLast() {
	for _, server := range r.IO {
		r.replace(server, stop, r.today)
	}
	r.awaitObstacles("the metadata server runs an older pfs")
	if first := r.active(); len(r.metas) > 1 {
		second := r.metas[1-slices.Index(r.metas, first)]
		r.replace(second, stop, r.today)
		// The first could take the term back if it started before the second had taken over.
		r.replace(first, func(p *cluster.Process) { p.Stop(); r.active() }, r.old)
		r.awaitObstacles("a standby metadata server on 127.0.0.1 runs an older pfs")
		r.refused("standby", "upgrade", "--finish")
		r.replace(first, stop, r.today)
	} else {
		r.replace(first, stop, r.today)
	}
	r.IO[3].Stop()
	r.refused("I/O server 4 is down", "upgrade", "--finish")
	r.IO[3].Start()
	r.settle()
	state := r.awaitObstacles()
	expect.Equal(r.t, "the format", state.Format, 1)
	for _, c := range state.Clients {
		if c.Name == r.mounts[0].Dir {
			expect.Equal(r.t, "the version of the release's mount", c.Version, "")
			return
		}
	}
	r.t.Errorf("the release's mount is not among %v", state.Clients)
}

// finishThroughACrash kills the server as soon as its label has risen. Package meta
// has a test that stops it at each step.
func (r *rollout) finishThroughACrash() {
	victim, ended := r.active(), make(chan cluster.Result, 1)
	go func() { ended <- r.try(r.today, "upgrade", "--finish") }()
	for len(ended) == 0 && r.formatOf(victim.Dir) == 1 {
		time.Sleep(50 * time.Microsecond)
	}
	victim.Kill()
	r.t.Logf("the first --finish: %q", (<-ended).Stderr)
	expect.Equal(r.t, "the format of the label", r.formatOf(victim.Dir), 2)
	r.launchMeta(victim)
	r.settle()
	if state := r.awaitObstacles(); state.Interrupted == (state.Format == 2) {
		r.t.Errorf("after the crash: %+v", state)
	}
	for range 2 {
		expect.Text(r.t, r.pfs(r.today, "upgrade", "--finish"), "The cluster is at format 2")
	}
	for _, server := range r.IO {
		cluster.Await(r.t, "an I/O server's label to rise", func() bool { return r.formatOf(server.Dir) == 2 })
	}
	r.keep("finished", r.old)
}

func (r *rollout) wantReleaseShutOut() {
	r.wantRefusal(r.AddIO(), "the cluster has format 2, and this I/O server knows formats up to 1: upgrade pfs")
	r.IO[0].Kill()
	r.wantRefusal(r.IO[0], "has format 2")
	r.IO[0].Start()
	last := r.active()
	last.Stop()
	r.wantRefusal(last, "has format 2")
	if len(r.metas) > 1 {
		check(r.t, os.RemoveAll(last.Dir))
		r.wantRefusal(last, "the tables are of a newer pfs")
	}
	r.launchMeta(last)
	r.settle()
}

func (r *rollout) wantKept() {
	for name, data := range r.kept {
		for _, b := range []build{r.old, r.today} {
			r.pfs(b, "cp", "pfs:/"+name, r.Path("copy"))
			expect.File(r.t, r.Path("copy"), data)
		}
	}
}

func (r *rollout) wantAllData() {
	r.workload.Stop()
	for _, name := range workFiles {
		data, err := os.ReadFile(r.Path("models", name))
		check(r.t, err)
		r.kept[name] = data
	}
	r.wantKept()
	r.await(r.today, "fsck")
	r.await(r.today, "scrub")
}
