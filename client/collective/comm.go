package collective

import (
	"context"
	"fmt"
)

// A Comm is one rank's end of a communicator: a fixed set of ranks that exchange
// messages. [Run] gives one to each of several goroutines, and package
// [github.com/pfs/pfs/client/collective/mpi] to each process of an MPI
// job.
type Comm interface {
	// Rank returns the number of this rank, from 0 to Size()-1.
	Rank() int

	// Size returns the number of ranks.
	Size() int

	// Exchange sends send[i] to each rank i, this one too, and returns the message
	// that each rank sent to this one. Every rank calls it, one call at a time, and
	// it succeeds on none before all have. A message may be empty, and is shorter
	// than 2 GiB. Messages may be shared, not copied, so nobody changes one that was
	// sent or received, nor send itself, even after an error.
	//
	// Exchange fails once ctx has ended, without waiting for other ranks. When it
	// fails on one rank it must not leave another waiting: either that same call
	// fails on every rank, or all later calls do.
	Exchange(ctx context.Context, send [][]byte) ([][]byte, error)
}

// A RankError is the failure of one rank, as every rank reports it.
//
// On the other ranks, Err may be a copy. It has the text of the original, and
// [errors.Is] finds in it the same [syscall.Errno] and the same errors of packages
// context, io and io/fs.
type RankError struct {
	Rank int
	Err  error
}

// Error names the rank and its failure.
func (e *RankError) Error() string { return fmt.Sprintf("rank %d: %v", e.Rank, e.Err) }

// Unwrap returns Err.
func (e *RankError) Unwrap() error { return e.Err }
