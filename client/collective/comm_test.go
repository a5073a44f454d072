package collective_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/client/collective"
)

func TestRanksExchangeInOrder(t *testing.T) {
	sizes := []int{0, 1, 1 << 20, 0, 100, 5000, 70000}
	message := func(round, from, to int) []byte {
		return bytes.Repeat([]byte{byte(round<<4 + from<<2 + to)}, sizes[(round+from*2+to)%len(sizes)])
	}
	run(t, func(r *rank) {
		for round := range 30 {
			send := make([][]byte, r.Size())
			for to := range send {
				send[to] = message(round, r.Rank(), to)
			}
			for from, got := range must(r.Exchange(r.ctx, send)) {
				wantBytes(t, "a message", got, message(round, from, r.Rank()))
			}
		}
	})
}

func TestRanksRefuseAWrongNumberOfMessages(t *testing.T) {
	run(t, func(r *rank) {
		_, err := r.Exchange(r.ctx, make([][]byte, on(r, 2, 1, r.Size())))
		wantFailure(t, err, 2, fs.ErrInvalid)
	})
}

func TestRanksStopWaitingWhenAContextEnds(t *testing.T) {
	// Rank 2 comes only after the others have given up, which it learns from a file.
	run(t, func(r *rank) {
		ctx, cancel := context.WithTimeout(r.ctx, on(r, 1, 10*time.Millisecond, time.Hour))
		defer cancel()
		for r.Rank() == 2 && (r.missing(r.name+".0") || r.missing(r.name+".1")) {
			time.Sleep(time.Millisecond)
		}
		big := make([]byte, 1<<20) // which MPI can't deliver to a rank that is not there
		_, err := r.Exchange(ctx, [][]byte{big, big, big})
		wantFailure(t, err, 1, context.DeadlineExceeded)
		check(t, r.client.WriteFile(r.ctx, fmt.Sprintf("%s.%d", r.name, r.Rank()), nil, 0o644))
	})
}

func TestRanksHaveOneOutcomeWheneverAContextEnds(t *testing.T) {
	for looks := range 20 {
		check(t, launch(ranks, func(comm collective.Comm) error {
			ctx := t.Context()
			if comm.Rank() == 1 {
				ctx = &endsAfter{ctx, looks}
			}
			outcome := []byte(fmt.Sprint(barrier(ctx, comm)))
			if underMPI { // comm may be spent
				return launch(ranks, func(fresh collective.Comm) error { return wantSame(t, fresh, outcome) })
			}
			return wantSame(t, comm, outcome)
		}))
	}
}

// endsAfter is a context that has ended once it has been looked at so many times.
type endsAfter struct {
	context.Context
	looks int
}

func (c *endsAfter) Err() error {
	if c.looks--; c.looks < 0 {
		return context.Canceled
	}
	return nil
}

func wantSame(t *testing.T, comm collective.Comm, own []byte) error {
	all, err := comm.Exchange(t.Context(), slices.Repeat([][]byte{own}, comm.Size()))
	for rank, other := range all {
		if !bytes.Equal(other, own) {
			t.Errorf("rank %d got %s, but rank %d got %s", comm.Rank(), own, rank, other)
		}
	}
	return err
}

func TestRanksHearOfOneThatReturns(t *testing.T) {
	failure := fmt.Errorf("no input: %w", syscall.ENOENT)
	for _, result := range []error{failure, nil} {
		err := launch(ranks, func(comm collective.Comm) error {
			check(t, barrier(t.Context(), comm))
			if comm.Rank() == 1 {
				return result
			}
			for range 2 {
				err := barrier(t.Context(), comm)
				if result != nil {
					wantFailure(t, err, 1, fs.ErrNotExist)
				} else if err == nil || !strings.Contains(err.Error(), "rank 1: it has returned") {
					t.Errorf("got the error %v", err)
				}
			}
			return nil
		})
		if !errors.Is(err, syscall.ENOENT) && result != nil || err != nil && result == nil {
			t.Errorf("a rank returned %v, and Run %v", result, err)
		}
	}
}

func TestRunGoesOnAfterACancellation(t *testing.T) {
	run(t, func(r *rank) {
		for victim := range r.Size() {
			wantFailure(t, barrier(r.cancelledOn(victim), r), victim, context.Canceled)
			check(t, barrier(r.ctx, r))
		}
	})
}

func TestRunNoticesAGoroutineThatExits(t *testing.T) {
	err := collective.Run(2, func(comm collective.Comm) error {
		if comm.Rank() == 0 {
			runtime.Goexit()
		}
		return barrier(t.Context(), comm)
	})
	if err == nil || !strings.HasPrefix(err.Error(), "rank 0: ") {
		t.Errorf("got the error %v", err)
	}
}

func TestRunRefusesBadCounts(t *testing.T) {
	for _, n := range []int{-1, 0, 4097} {
		if err := collective.Run(n, nil); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("%d ranks: %v", n, err)
		}
	}
}
