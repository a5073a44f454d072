package process

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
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
	// maxSearches bounds the searches for jobs that are under way. Half of them may wait for
	// variables, which a user can hold up, so the others still find the jobs that have cgroups.
	maxSearches = 32
)

// slurmCgroup matches the cgroups of both versions, as in /slurm/uid_1000/job_42/step_0 and
// /system.slice/slurmstepd.scope/job_42/step_0.
var slurmCgroup = regexp.MustCompile(`(?m)slurm[^/\n]*/(?:uid_\d+/)?job_(\d+)(?:/|$)`)

// A Program is a process until it runs another. Its user can choose the name.
type Program struct {
	PID  uint32
	Name string
}

// An Identifier finds the processes and the jobs of threads that wait for a mount. It is safe
// for concurrent use.
//
// The kernel shows a process's cgroup and variables only under locks that a thread can hold
// while it waits for the mount, as it does in execve. So those files are read by a goroutine
// that nothing waits for, and that ends when it has them.
type Identifier struct {
	searches, environments chan struct{}

	mu   sync.Mutex
	jobs *simplelru.LRU[Program, *search]
}

type search struct {
	began time.Time
	job   atomic.Uint32
}

// NewIdentifier returns one that knows no process yet.
func NewIdentifier() *Identifier {
	jobs, _ := simplelru.NewLRU[Program, *search](maxRemembered, nil) // the size is valid
	return &Identifier{searches: make(chan struct{}, maxSearches), environments: make(chan struct{}, maxSearches/2), jobs: jobs}
}

// Identify returns a thread's program, and begins to look for its job. A thread that has ended
// stands for its process.
func (d *Identifier) Identify(tid uint32) Program {
	s, _ := readStatus(tid) // an empty one has no ids
	pids, _ := s.ids("Tgid")
	if len(pids) != 1 {
		return Program{PID: tid}
	}
	// Threads have names of their own. That of the first is the process's.
	name, _ := os.ReadFile(procPath(pids[0], "comm"))
	p := Program{pids[0], string(bytes.TrimSuffix(name, []byte("\n")))}
	if d.beginSearch(p, procPath(p.PID, "")) {
		runtime.Gosched() // the process may end as soon as it has its reply
	}
	return p
}

// Job returns the id of the Slurm job that has been found for a program, or 0.
func (d *Identifier) Job(p Program) uint32 {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s, known := d.jobs.Peek(p); known {
		return s.job.Load()
	}
	return 0
}

// beginSearch looks in a process's folder of /proc, unless that was done lately or too many
// searches are under way.
func (d *Identifier) beginSearch(p Program, dir string) (begun bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s, known := d.jobs.Get(p)
	if known && time.Since(s.began) < jobLife || !take(d.searches) {
		return false
	}
	if !known {
		s = new(search)
		d.jobs.Add(p, s)
	}
	s.began = time.Now()
	go func() {
		job := jobOfCgroup(dir)
		if job == 0 && take(d.environments) {
			job = jobOfEnvironment(dir)
			<-d.environments
		}
		s.job.Store(job)
		<-d.searches
	}()
	return true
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
