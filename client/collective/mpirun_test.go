//go:build mpi && mpirun

package collective_test

import (
	"context"
	"errors"
	"io/fs"
	"log"
	"strings"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/client/collective"
	"github.com/pfs/pfs/client/collective/mpi"
)

const underMPI = true

// launch runs f on the ranks that mpirun started, however many the test asks for.
func launch(_ int, f func(collective.Comm) error) error { return mpi.Run(f) }

func nothing(collective.Comm) error { return nil }

// TestMain is that of one rank. TestUnderMPI starts it.
func TestMain(m *testing.M) {
	if err := mpi.RunOn(0, nothing); err == nil || !strings.Contains(err.Error(), "not initialized") {
		log.Fatalf("RunOn before MPI was initialized: %v", err)
	}
	if err := mpi.Run(func(collective.Comm) error { m.Run(); return nil }); err != nil {
		log.Fatal(err)
	}
	for _, c := range clients.Range { // or the cluster waits for their sessions to expire
		if err := c.(*client.Client).Close(); err != nil {
			log.Fatal(err)
		}
	}
	if err := mpi.Run(nothing); err == nil || !strings.Contains(err.Error(), "finalized") {
		log.Fatalf("Run after MPI was finalized: %v", err)
	}
}

func TestRanksOfAnotherCommunicator(t *testing.T) {
	const self, null = 1, 2 // the handles in Open MPI
	var kept collective.Comm
	check(t, mpi.RunOn(self, func(comm collective.Comm) error {
		if kept = comm; comm.Size() != 1 {
			t.Errorf("MPI_COMM_SELF has %d ranks", comm.Size())
		}
		return barrier(t.Context(), comm)
	}))
	if barrier(t.Context(), kept) == nil {
		t.Error("an exchange succeeded after RunOn had returned")
	}
	for _, handle := range []int{null, -1, 9999} {
		if err := mpi.RunOn(handle, nothing); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("the handle %d: %v", handle, err)
		}
	}
}

func TestRanksAreSpentByACancellation(t *testing.T) {
	run(t, func(r *rank) {
		wantFailure(t, barrier(r.cancelledOn(1), r), 1, context.Canceled)
		wantFailure(t, barrier(r.ctx, r), 1, context.Canceled)
		check(t, mpi.Run(func(fresh collective.Comm) error { return barrier(r.ctx, fresh) }))
	})
}

// MPI installs signal handlers, which must leave Go its own.
func TestRanksStillRecoverFromAFault(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	var missing *rank
	t.Log(missing.name)
}
