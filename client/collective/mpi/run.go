//go:build mpi

package mpi

import (
	"cmp"
	"errors"
	"runtime"

	"github.com/pfs/pfs/client/collective"
	"github.com/pfs/pfs/client/collective/internal/relay"
)

// Run is [RunOn] for MPI_COMM_WORLD. If MPI is not yet initialized, Run does that
// first and finalizes it at the end, after which MPI can't be used again.
func Run(f func(collective.Comm) error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	started, err := initialize()
	if err != nil {
		return err
	}
	err = RunOn(worldHandle(), f)
	if started {
		err = cmp.Or(err, finalize())
	}
	return err
}

// RunOn calls f with this process's rank in a copy of an MPI communicator. handle is
// what MPI_Comm_c2f returns for it. All of its processes must call RunOn, which
// returns once f has on all of them. Until all have called it, it holds up this
// process's other exchanges.
//
// Once f has returned on one rank, the others can't wait for it: their collective
// calls fail, with its error if it had one. If f fails on any rank, RunOn fails on
// all: with f's own error, or else with a [*collective.RankError].
func RunOn(handle int, f func(collective.Comm) error) error {
	ch, err := duplicate(handle)
	if err != nil {
		return err
	}
	c := newComm(ch)
	err = f(c)
	return cmp.Or(err, c.close(err))
}

// close tells the other ranks how f ended, and returns the failure of one of them,
// if any failed. It takes in all that they still send, since MPI must not be
// finalized with messages under way.
func (c *comm) close(result error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	cause, ok := errors.AsType[*collective.RankError](result)
	if !ok {
		cause = &collective.RankError{Rank: c.ch.rank, Err: cmp.Or(result, relay.ErrReturned)}
	}
	if earlier, ok := errors.AsType[*collective.RankError](c.spent()); ok {
		c.stop(tagStopped, earlier) // or some rank might blame this one, if it hears of it first
	}
	tag := tagFailed
	if result == nil {
		tag = tagReturned
	}
	c.stop(tag, cause)
	c.wait(func() bool { return c.ended == c.ch.size && len(c.sending)+len(c.receiving) == 0 })
	if c.fault != nil {
		return c.fault
	}
	c.fault = errors.New("the communicator was used after its mpi.Run returned")
	return cmp.Or(c.failure, c.ch.free())
}
