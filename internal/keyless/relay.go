package keyless

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"sync"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// maxCommands bounds the commands that one mount runs at once, and maxOfUser those of one uid.
	// Queries of quotas have as many places again, so that long walks never keep them out.
	maxCommands = 32
	maxOfUser   = 4
	// A command that has not been read for idleLimit gives way if the mount has no room for another.
	idleLimit = time.Minute

	// callTimeout is well above the second for which the server holds a pull. A mount's own
	// timeout may be shorter than that second, and a pull that fails can't be repeated.
	callTimeout = 20 * time.Second
	// stopTimeout bounds the farewell to a job, which would soon end by itself.
	stopTimeout = 2 * time.Second
)

// A Request is an ioctl on an open folder.
type Request struct {
	// Handle names the open folder, and Ino is its inode.
	Handle, Ino uint64
	// UID is the caller's. Credentials finds the rest, and is called only once there is room
	// for the command.
	UID         uint32
	Credentials func() (*wire.Credentials, error)
	// Covered finds the inodes on which the caller has other mounts.
	Covered func() ([]uint64, error)
	Frame   []byte
}

// A Relay runs the commands of a mount's users on the metadata server. It has connections
// of its own, so they never hold up the mount's other calls. It is safe for concurrent use.
type Relay struct {
	meta     *rpc.Pool
	patience time.Duration

	mu sync.Mutex
	// running has at most one command for each open folder.
	running map[uint64]*command
}

// A command is a job of the server, with the output that has been pulled but not yet read.
type command struct {
	uid   uint32
	ino   uint64
	query bool
	// token is empty unless the command changes something, and has yet to be confirmed.
	token string
	// busy is set while a request uses the command, and only that request may touch the rest.
	busy   bool
	usedAt time.Time

	job    *wire.Job
	output *wire.JobOutput
	// failure is that of a pull. None is repeated, since its piece may be gone.
	failure error
}

// NewRelay returns a relay that tries to start a command for as long as the endpoint's timeout.
func NewRelay(meta rpc.Endpoint) *Relay {
	patience := meta.Timeout
	meta.Conns, meta.Timeout = 2*maxCommands, callTimeout
	return &Relay{meta: rpc.NewPool(meta), patience: patience, running: map[uint64]*command{}}
}

// Close stops the commands that are running, and fails all later ones.
func (r *Relay) Close() {
	r.mu.Lock()
	var stops sync.WaitGroup
	for handle, c := range r.running {
		if !c.busy {
			delete(r.running, handle)
			stops.Go(func() { r.stop(c) })
		}
	}
	r.mu.Unlock()
	stops.Wait()
	r.meta.Close()
}

// Start serves [IoctlStart].
func (r *Relay) Start(ctx context.Context, req Request, reply *[FrameSize]byte) {
	token, err := r.start(ctx, req)
	replyOf([]byte(token), false, err).encode(reply)
}

func (r *Relay) start(ctx context.Context, req Request) (token string, err error) {
	asked, err := decodeCommand(req.Frame)
	if err != nil {
		return "", err
	}
	if asked.Changes() {
		token = rand.Text()
	}
	c, evicted, err := r.admit(req, asked.GetQuota() != nil, token)
	if err != nil {
		return "", err
	}
	defer func() { r.leave(req.Handle, c, err != nil) }()
	r.stop(evicted)
	job := &wire.CommandRequest{Ino: req.Ino, Command: asked}
	if job.Caller, err = req.Credentials(); err != nil {
		return "", wire.Errorf(syscall.EACCES, "the mount can't tell which groups this process is in, so the command needs a key: %v", err)
	}
	if asked.GetFind() != nil || asked.GetRemove() != nil || asked.GetTrash() != nil {
		if job.Covered, err = req.Covered(); err != nil {
			return "", err
		}
	}
	// A job changes nothing until it has been pulled, so it does no harm to start one twice.
	return token, rpc.Retry(ctx, time.Now().Add(r.patience), func() (err error) {
		c.job, err = rpc.Call(ctx, r.meta, wire.StartCommand, job)
		return err
	})
}

// Confirm serves the setting of [wire.XattrConfirm]. That has come through a mount which is not
// read-only, or else the kernel would have refused it.
func (r *Relay) Confirm(ino uint64, uid uint32, token []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.running {
		if c.ino == ino && c.uid == uid && len(token) > 0 && subtle.ConstantTimeCompare([]byte(c.token), token) == 1 {
			c.token = ""
			return nil
		}
	}
	return syscall.ESRCH
}

// admit returns a new command that is busy, and the one that had to give way to it, if any.
func (r *Relay) admit(req Request, query bool, token string) (c, evicted *command, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running[req.Handle] != nil {
		return nil, nil, wire.Errorf(syscall.EALREADY, "a command is already running on this descriptor")
	}
	var own, all int
	var idle uint64
	for handle, other := range r.running {
		if other.query != query {
			continue
		}
		if all++; other.uid == req.UID {
			own++
		}
		if !other.busy && time.Since(other.usedAt) > idleLimit {
			idle, evicted = handle, other
		}
	}
	switch {
	case own >= maxOfUser:
		return nil, nil, wire.Errorf(syscall.EBUSY, "you are running %d commands through this mount: wait for one to end", maxOfUser)
	case all < maxCommands:
		evicted = nil
	case evicted != nil:
		delete(r.running, idle)
	default:
		return nil, nil, wire.Errorf(syscall.EBUSY, "the mount is running %d commands: wait for one to end", maxCommands)
	}
	c = &command{uid: req.UID, ino: req.Ino, query: query, token: token, busy: true, output: &wire.JobOutput{}}
	r.running[req.Handle] = c
	return c, evicted, nil
}

// Read serves [IoctlRead]. Its reply is empty if the job has had no output for a second, so
// that the caller never waits long in the kernel.
func (r *Relay) Read(ctx context.Context, req Request, reply *[FrameSize]byte) {
	replyOf(r.read(ctx, req)).encode(reply)
}

func (r *Relay) read(ctx context.Context, req Request) (output []byte, last bool, err error) {
	if body, err := decodeRequest(req.Frame); err != nil {
		return nil, false, err
	} else if len(body) > 0 {
		return nil, false, errMalformed
	}
	c, err := r.enter(req)
	if err != nil {
		return nil, false, err
	}
	defer func() { r.leave(req.Handle, c, last) }()
	if c.failure == nil && len(c.output.Data) == 0 {
		c.output, c.failure = rpc.Call(ctx, r.meta, wire.PullJob, c.job)
	}
	if c.failure != nil {
		// Unless the server has answered it may still have the job, which the close then stops.
		_, answered := errors.AsType[*wire.Error](c.failure)
		return nil, answered, c.failure
	}
	n := min(len(c.output.Data), maxBody)
	output, c.output.Data = c.output.Data[:n], c.output.Data[n:]
	return output, c.output.Last && len(c.output.Data) == 0, nil
}

// enter returns the command of an open folder, and marks it as busy.
func (r *Relay) enter(req Request) (*command, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch c := r.running[req.Handle]; {
	case c == nil || c.uid != req.UID:
		return nil, wire.Errorf(syscall.ESRCH, "no command of yours is running on this descriptor: it has ended, or was not read for too long, or the mount's daemon has been replaced")
	case c.busy:
		return nil, wire.Errorf(syscall.EALREADY, "another thread is reading this command's output")
	case c.token != "":
		return nil, wire.Errorf(syscall.EROFS, "the command changes something, and has not been confirmed")
	default:
		c.busy = true
		return c, nil
	}
}

func (r *Relay) leave(handle uint64, c *command, ended bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.busy, c.usedAt = false, time.Now(); ended {
		delete(r.running, handle)
	}
}

// Release stops the command of a folder that has been closed. The kernel sends no request
// on a folder from then on, and has none under way.
func (r *Relay) Release(handle uint64) {
	r.mu.Lock()
	c := r.running[handle]
	delete(r.running, handle)
	r.mu.Unlock()
	r.stop(c)
}

// stop ends the job of a command, which may be nil, if the server still has it.
func (r *Relay) stop(c *command) {
	if c == nil || c.job == nil || c.output.GetLast() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	_, _ = rpc.Call(ctx, r.meta, wire.StopJob, c.job)
}
