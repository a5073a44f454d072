package jobs

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// An Output takes what a job sends. A write waits while the queue is full.
type Output interface {
	io.Writer
	// AwaitPull returns once a pull has come, and all that has been written has been pulled.
	AwaitPull() error
}

// An output is the bounded queue between a job and the command that pulls from it.
type output struct {
	ctx context.Context // of the job

	mu      sync.Mutex
	queue   []byte
	pulled  bool
	ended   bool
	failure error
	changed txn.Signal
}

func (o *output) Write(p []byte) (written int, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for {
		n := min(len(p)-written, PieceBytes-len(o.queue))
		o.queue = append(o.queue, p[written:written+n]...)
		o.changed.Fire()
		if written += n; written == len(p) {
			return written, o.ctx.Err()
		}
		if err := o.wait(o.ctx); err != nil {
			return written, err
		}
	}
}

func (o *output) AwaitPull() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queue) > 0 || !o.pulled {
		if err := o.wait(o.ctx); err != nil {
			return err
		}
	}
	return o.ctx.Err()
}

func (o *output) end(failure error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ended, o.failure = true, failure
	o.changed.Fire()
}

func (o *output) pull(ctx context.Context) (*wire.JobOutput, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.pulled {
		o.pulled = true
		o.changed.Fire()
	}
	if len(o.queue) == 0 && !o.ended {
		if err := o.wait(ctx); err != nil {
			return nil, err
		}
	}
	if len(o.queue) == 0 && o.failure != nil {
		return nil, o.failure
	}
	piece := &wire.JobOutput{Data: slices.Clip(o.queue), Last: o.ended && o.failure == nil}
	o.queue = nil
	o.changed.Fire()
	return piece, nil
}

// wait lets go of the lock until something changes, or for a second.
func (o *output) wait(ctx context.Context) error {
	changed := o.changed.Wait()
	o.mu.Unlock()
	defer o.mu.Lock()
	return txn.Sleep(ctx, changed, time.Second)
}
