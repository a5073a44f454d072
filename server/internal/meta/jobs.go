package meta

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// maxJobs bounds the jobs of the cluster key, and those of each user.
	maxJobs = 4
	// jobPatience is how long a job outlives its last pull.
	jobPatience = 5 * time.Minute
	// pieceBytes bounds the output in one message, and in a job's queue.
	pieceBytes = wire.MaxHeader / 2
)

// jobs is the long work that commands have asked for, and poll for its output.
type jobs struct {
	mu      sync.Mutex
	running map[uint64]*job
	// repairing is held by the one check that may change things.
	repairing sync.Mutex
}

// startedBy reports whether the job belongs to the key that ctx came with.
func (j *job) startedBy(ctx context.Context) bool {
	owner, caller := rpc.User(j.ctx), rpc.User(ctx)
	return (owner == nil) == (caller == nil) && (owner == nil || owner.UID == caller.UID)
}

func (js *jobs) countOf(ctx context.Context) (count int) {
	for _, j := range js.running {
		if j.startedBy(ctx) {
			count++
		}
	}
	return count
}

// find returns the caller's job, or nil.
func (js *jobs) find(ctx context.Context, id *wire.Job) *job {
	js.mu.Lock()
	defer js.mu.Unlock()
	if j := js.running[id.Id]; j != nil && j.startedBy(ctx) {
		return j
	}
	return nil
}

// A job is the writer of its own output. A write waits while the queue is full.
type job struct {
	ctx  context.Context
	stop context.CancelFunc
	idle *time.Timer

	mu      sync.Mutex
	queue   []byte
	ended   bool
	failure error
	changed signal
}

// startJob runs work until it returns, is stopped or is forgotten. ctx is the server's.
func (s *Server) startJob(ctx context.Context, work func(*job) error) (*wire.Job, error) {
	s.jobs.mu.Lock()
	defer s.jobs.mu.Unlock()
	if s.jobs.countOf(ctx) >= maxJobs {
		return nil, wire.Errorf(syscall.EBUSY, "%d checks, backups and counts are running: wait for one to end", maxJobs)
	}
	id, j := &wire.Job{Id: rand.Uint64()}, &job{}
	j.ctx, j.stop = context.WithCancel(ctx)
	j.idle = time.AfterFunc(jobPatience, func() { s.jobs.drop(id) })
	if s.jobs.running == nil {
		s.jobs.running = map[uint64]*job{}
	}
	s.jobs.running[id.Id] = j
	s.workers.Go(func() {
		err := work(j)
		j.mu.Lock()
		j.ended, j.failure = true, err
		j.changed.fire()
		j.mu.Unlock()
		<-j.ctx.Done()
		j.idle.Stop()
	})
	return id, nil
}

func (js *jobs) drop(id *wire.Job) {
	js.mu.Lock()
	defer js.mu.Unlock()
	if j := js.running[id.Id]; j != nil {
		j.stop()
		delete(js.running, id.Id)
	}
}

func (s *Server) stopJob(ctx context.Context, id *wire.Job) (*wire.Empty, error) {
	if s.jobs.find(ctx, id) != nil {
		s.jobs.drop(id)
	}
	return &wire.Empty{}, nil
}

func (s *Server) pullJob(ctx context.Context, id *wire.Job) (*wire.JobOutput, error) {
	j := s.jobs.find(ctx, id)
	if j == nil {
		return nil, wire.Errorf(syscall.ESRCH, "the metadata server has restarted, or gave up waiting for this command: run it again")
	}
	j.idle.Reset(jobPatience)
	output, err := j.pull(ctx)
	if err == nil {
		// A job's scans may show what is still being synced.
		err = s.await(s.journal.Newest())
	}
	if err != nil || output.Last {
		s.jobs.drop(id)
	}
	return output, err
}

func (j *job) pull(ctx context.Context) (*wire.JobOutput, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.queue) == 0 && !j.ended {
		if err := j.wait(ctx); err != nil {
			return nil, err
		}
	}
	if len(j.queue) == 0 && j.failure != nil {
		return nil, j.failure
	}
	output := &wire.JobOutput{Data: slices.Clip(j.queue), Last: j.ended && j.failure == nil}
	j.queue = nil
	j.changed.fire()
	return output, nil
}

// wait lets go of the lock until something changes, or for a second.
func (j *job) wait(ctx context.Context) error {
	changed := j.changed.wait()
	j.mu.Unlock()
	defer j.mu.Lock()
	return sleep(ctx, changed, time.Second)
}

func (j *job) Write(p []byte) (written int, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for {
		n := min(len(p)-written, pieceBytes-len(j.queue))
		j.queue = append(j.queue, p[written:written+n]...)
		j.changed.fire()
		if written += n; written == len(p) {
			return written, j.ctx.Err()
		}
		if err := j.wait(j.ctx); err != nil {
			return written, err
		}
	}
}
