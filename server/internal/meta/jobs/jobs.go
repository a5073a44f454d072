// Package jobs runs the long work that commands ask for, such as fsck, backups and du.
// A command starts a job, and then pulls its output piece by piece.
package jobs

import (
	"context"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// MaxJobs bounds the jobs of the cluster key, and those of each user.
	MaxJobs = 4
	// MaxKeyless bounds the jobs that mounts have started for all their users together.
	MaxKeyless = 128
	// PieceBytes bounds the output in one message, and in a job's queue.
	PieceBytes = wire.MaxHeader / 2
	// idleTimeout is how long a job outlives its last pull.
	idleTimeout = 5 * time.Minute
	// firstPull is how long a job that a mount has started waits for its first pull. The mount
	// can't stop a job whose id never reached it, as when its caller was killed.
	firstPull = 30 * time.Second
)

// A Runner has the jobs of one server. It has a lock of its own.
type Runner struct {
	flush   func() error
	workers sync.WaitGroup

	mu      sync.Mutex
	running map[uint64]*job
}

// An account is whom a job counts against. The zero value is the cluster key.
type account struct {
	isUser bool
	uid    uint32
	// query is set for the short jobs, which are counted apart from all others.
	query bool
}

type job struct {
	account account
	keyless bool

	ctx  context.Context
	stop context.CancelFunc
	idle *time.Timer
	out  output
}

// NewRunner returns a runner that calls flush before it hands out any output, since a
// job's scans may show what is still being synced.
func NewRunner(flush func() error) *Runner { return &Runner{flush: flush, running: map[uint64]*job{}} }

// Route serves the requests that follow the start of a job.
func (r *Runner) Route(s *rpc.Server) {
	rpc.Handle(s, wire.PullJob, r.Pull)
	rpc.Handle(s, wire.StopJob, r.Stop)
}

// Wait returns when all jobs have ended, which they do when the contexts given to Start end.
func (r *Runner) Wait() { r.workers.Wait() }

// Start runs work until it returns, is stopped or is forgotten. ctx names the caller,
// and lasts as long as the server.
func (r *Runner) Start(ctx context.Context, work func(ctx context.Context, out Output) error) (*wire.Job, error) {
	j := &job{}
	if u := rpc.User(ctx); u != nil {
		j.account = account{isUser: true, uid: u.UID}
	}
	return r.start(ctx, j, work)
}

// StartFor is [Runner.Start] for a mount that asks for one of its users. The job counts
// against that user, so users can't take the places that backups and checks need.
func (r *Runner) StartFor(ctx context.Context, uid uint32, work func(ctx context.Context, out Output) error) (*wire.Job, error) {
	return r.start(ctx, &job{account: account{isUser: true, uid: uid}, keyless: true}, work)
}

// StartQuery is [Runner.StartFor] for work that ends at once. It has as many places again, so that
// long jobs never keep it out.
func (r *Runner) StartQuery(ctx context.Context, uid uint32, work func(ctx context.Context, out Output) error) (*wire.Job, error) {
	return r.start(ctx, &job{account: account{isUser: true, uid: uid, query: true}, keyless: true}, work)
}

// checkRoom needs the lock.
func (r *Runner) checkRoom(next *job) error {
	var own, keyless int
	for _, j := range r.running {
		if j.account == next.account {
			own++
		}
		if j.keyless && next.keyless && j.account.query == next.account.query {
			keyless++
		}
	}
	switch {
	case own >= MaxJobs && next.account.query:
		return wire.Errorf(syscall.EBUSY, "%d queries of yours are running: wait for one to end", MaxJobs)
	case own >= MaxJobs:
		return wire.Errorf(syscall.EBUSY, "%d checks, backups and counts are running: wait for one to end", MaxJobs)
	case keyless >= MaxKeyless:
		return wire.Errorf(syscall.EBUSY, "the cluster is running %d commands with no key: wait for one to end", MaxKeyless)
	}
	return nil
}

func (r *Runner) start(ctx context.Context, j *job, work func(ctx context.Context, out Output) error) (*wire.Job, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.checkRoom(j); err != nil {
		return nil, err
	}
	id := &wire.Job{Id: rand.Uint64()}
	j.ctx, j.stop = context.WithCancel(ctx)
	patience := idleTimeout
	if j.keyless {
		patience = firstPull
	}
	j.idle, j.out.ctx = time.AfterFunc(patience, func() { r.drop(id) }), j.ctx
	r.running[id.Id] = j
	r.workers.Go(func() {
		j.out.end(work(j.ctx, &j.out))
		<-j.ctx.Done()
		j.idle.Stop()
	})
	return id, nil
}

// startedBy reports whether the job belongs to the key that ctx came with.
func (j *job) startedBy(ctx context.Context) bool {
	owner, caller := rpc.User(j.ctx), rpc.User(ctx)
	return (owner == nil) == (caller == nil) && (owner == nil || owner.UID == caller.UID)
}

// find returns the caller's job, or nil.
func (r *Runner) find(ctx context.Context, id *wire.Job) *job {
	r.mu.Lock()
	defer r.mu.Unlock()
	if j := r.running[id.Id]; j != nil && j.startedBy(ctx) {
		return j
	}
	return nil
}

func (r *Runner) drop(id *wire.Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if j := r.running[id.Id]; j != nil {
		j.stop()
		delete(r.running, id.Id)
	}
}

// Stop ends one of the caller's jobs.
func (r *Runner) Stop(ctx context.Context, id *wire.Job) (*wire.Empty, error) {
	if r.find(ctx, id) != nil {
		r.drop(id)
	}
	return &wire.Empty{}, nil
}

// Pull returns the next output of one of the caller's jobs, or nothing after a second.
func (r *Runner) Pull(ctx context.Context, id *wire.Job) (*wire.JobOutput, error) {
	j := r.find(ctx, id)
	if j == nil {
		return nil, wire.Errorf(syscall.ESRCH, "the metadata server has restarted, or gave up waiting for this command: run it again")
	}
	j.idle.Reset(idleTimeout)
	piece, err := j.out.pull(ctx)
	if err == nil {
		err = r.flush()
	}
	if err != nil || piece.Last {
		r.drop(id)
	}
	return piece, err
}
