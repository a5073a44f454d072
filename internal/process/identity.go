package process

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// jobVariable is what Slurm sets for each of a job's processes.
	jobVariable = "SLURM_JOB_ID"
	// maxEnvironment bounds what is read of a process's variables.
	maxEnvironment = 1 << 20

	// A process's job is remembered for jobLife, since another process may get its pid.
	jobLife       = 10 * time.Second
	maxRemembered = 4096
	// jobWait is how long a request waits for its process's job to be found.
	jobWait = 10 * time.Millisecond
	// maxSearches bounds the searches for jobs that are under way. Half of them may wait for
	// variables, which a user can hold up, so the others still find the jobs that have cgroups.
	maxSearches = 32
)

// slurmCgroup matches the cgroups of both versions, as in /slurm/uid_1000/job_42/step_0 and
// /system.slice/slurmstepd.scope/job_42/step_0.
var slurmCgroup = regexp.MustCompile(`(?m)slurm[^/\n]*/(?:uid_\d+/)?job_(\d+)(?:/|$)`)

// An Identity says which process a thread is of. Its user can choose the name and the job.
type Identity struct {
	PID  uint32
	Name string
	// Job is the id of a Slurm job, or 0.
	Job uint32
}

// An Identifier finds the processes of threads that wait for a mount. It is safe for concurrent use.
//
// The kernel shows a process's cgroup and variables only under locks that a thread can hold
// while it waits for the mount. So those files are read by a goroutine that ends when it has
// them, and that nothing waits long for.
type Identifier struct {
	searches, environments chan struct{}

	mu   sync.Mutex
	jobs *simplelru.LRU[program, *search]
}

// A program is a process until it runs another.
type program struct {
	pid  uint32
	name string
}

type search struct {
	began time.Time
	done  chan struct{}
	job   atomic.Uint32
}

// NewIdentifier returns one that knows no process yet.
func NewIdentifier() *Identifier {
	jobs, _ := simplelru.NewLRU[program, *search](maxRemembered, nil) // the size is valid
	return &Identifier{searches: make(chan struct{}, maxSearches), environments: make(chan struct{}, maxSearches/2), jobs: jobs}
}

// Identify returns as much as it can find out. A thread that has ended stands for its process.
func (d *Identifier) Identify(tid uint32) Identity {
	p, found := programOf(tid)
	if !found {
		return Identity{PID: tid}
	}
	return Identity{p.pid, p.name, d.jobOf(p, procPath(p.pid, ""))}
}

func programOf(tid uint32) (p program, found bool) {
	s, err := readStatus(tid)
	if err != nil {
		return p, false
	}
	pids, err := s.ids("Tgid")
	if err != nil || len(pids) != 1 {
		return p, false
	}
	// Threads have names of their own. That of the first is the process's.
	name, _ := os.ReadFile(procPath(pids[0], "comm"))
	return program{pids[0], string(bytes.TrimSuffix(name, []byte("\n")))}, true
}

// jobOf is given the process's folder in /proc.
func (d *Identifier) jobOf(p program, dir string) uint32 {
	s := d.searchFor(p, dir)
	if s == nil {
		return 0
	}
	select {
	case <-s.done:
	case <-time.After(jobWait - time.Since(s.began)):
	}
	return s.job.Load()
}

// searchFor returns a recent search or starts one. It returns nil if too many are under way.
func (d *Identifier) searchFor(p program, dir string) *search {
	d.mu.Lock()
	defer d.mu.Unlock()
	last, known := d.jobs.Get(p)
	if known && time.Since(last.began) < jobLife || !take(d.searches) {
		return last
	}
	s := &search{began: time.Now(), done: make(chan struct{})}
	d.jobs.Add(p, s)
	go func() {
		defer func() { <-d.searches }()
		defer close(s.done)
		job := jobOfCgroup(dir)
		if job == 0 && take(d.environments) {
			job = jobOfEnvironment(dir)
			<-d.environments
		}
		s.job.Store(job)
	}()
	return s
}

func take(places chan<- struct{}) bool {
	select {
	case places <- struct{}{}:
		return true
	default:
		return false
	}
}

// OwnJob returns the Slurm job of this process, or 0.
func OwnJob() uint32 {
	if job := jobOfCgroup("/proc/self"); job != 0 {
		return job
	}
	return parseJob(os.Getenv(jobVariable))
}

func jobOfCgroup(dir string) uint32 {
	cgroups, _ := os.ReadFile(filepath.Join(dir, "cgroup"))
	if found := slurmCgroup.FindSubmatch(cgroups); found != nil {
		return parseJob(string(found[1]))
	}
	return 0
}

func jobOfEnvironment(dir string) uint32 {
	f, err := os.Open(filepath.Join(dir, "environ"))
	if err != nil {
		return 0
	}
	defer f.Close()
	variables, _ := io.ReadAll(io.LimitReader(f, maxEnvironment))
	for variable := range bytes.SplitSeq(variables, []byte{0}) {
		if value, ok := bytes.CutPrefix(variable, []byte(jobVariable+"=")); ok {
			return parseJob(string(value))
		}
	}
	return 0
}

func parseJob(text string) uint32 {
	job, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return 0
	}
	return uint32(job)
}
