package collective_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/client/collective"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/layout/datatype"
)

// Tests whose names start with TestRanks run on goroutines and again under mpirun,
// so their ranks share no memory.

// ranks is how many a test has, unless it says otherwise.
const ranks = 3

var (
	whole   datatype.Type // as a memory type, all of the buffer
	striped = layout.Layout{StripeSize: 4096, StripeCount: 4, InlineSize: layout.NoInline}
)

// must is for steps that only set the scene.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// check does not end the test, since ranks call it from their own goroutines.
func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func wantFailure(t testing.TB, err error, rank int, want error) {
	t.Helper()
	if e, ok := errors.AsType[*collective.RankError](err); !ok || e.Rank != rank || !errors.Is(err, want) {
		t.Errorf("got the error %v, want %v from rank %d", err, want, rank)
	}
}

func wantBytes(t testing.TB, what string, got, want []byte) {
	t.Helper()
	if err := expect.SameBytes(got, want); err != nil {
		t.Errorf("%s: %v", what, err)
	}
}

func barrier(ctx context.Context, comm collective.Comm) error {
	_, err := comm.Exchange(ctx, make([][]byte, comm.Size()))
	return err
}

// A rank is one rank of a test, with a client of its own and the name of a new file.
type rank struct {
	collective.Comm
	ctx    context.Context
	client *client.Client
	name   string
}

var (
	clients sync.Map // by rank; they last as long as the process
	runs    atomic.Int64
)

func run(t testing.TB, f func(*rank)) { runOn(t, ranks, f) }

func runOn(t testing.TB, n int, f func(*rank)) {
	t.Helper()
	// A rank that hangs ends with an error that no test expects.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	name := fmt.Sprintf("/%d-%d", os.Getppid(), runs.Add(1))
	check(t, launch(n, func(comm collective.Comm) error {
		c, ok := clients.Load(comm.Rank())
		if !ok {
			c = must(client.Dial(ctx, ""))
			clients.Store(comm.Rank(), c)
		}
		f(&rank{comm, ctx, c.(*client.Client), name})
		return nil
	}))
}

func (r *rank) open(flag int, opts ...client.OpenOption) (*collective.File, error) {
	return collective.Open(r.ctx, r.Comm, r.client, r.name, flag, 0o644, opts...)
}

func (r *rank) create(l layout.Layout) *collective.File {
	return must(r.open(os.O_RDWR|os.O_CREATE|os.O_EXCL, client.WithLayout(l)))
}

func (r *rank) content() []byte { return must(r.client.ReadFile(r.ctx, r.name)) }

func (r *rank) missing(name string) bool {
	_, err := r.client.Stat(r.ctx, name)
	return errors.Is(err, os.ErrNotExist)
}

// cancelledOn returns a context that has ended on one rank.
func (r *rank) cancelledOn(rank int) context.Context {
	if r.Rank() != rank {
		return r.ctx
	}
	ctx, cancel := context.WithCancel(r.ctx)
	cancel()
	return ctx
}

// interleave gives each rank in turn a block of the file.
func (r *rank) interleave(f *collective.File, block int) error {
	mine := must(datatype.Resized(0, int64(block*r.Size()), must(datatype.Contiguous(block, datatype.Byte))))
	return f.SetView(r.ctx, int64(block*r.Rank()), datatype.Byte, mine)
}

// on returns special on one rank, and usual on the others.
func on[T any](r *rank, rank int, special, usual T) T {
	if r.Rank() == rank {
		return special
	}
	return usual
}

// A tap shows a test the exchanges of one rank.
type tap struct {
	collective.Comm
	before func()
	after  func(received [][]byte)
}

func (c *tap) Exchange(ctx context.Context, send [][]byte) ([][]byte, error) {
	if c.before != nil {
		c.before()
	}
	received, err := c.Comm.Exchange(ctx, send)
	if c.after != nil {
		c.after(received)
	}
	return received, err
}

func (r *rank) tap() *tap {
	c := &tap{Comm: r.Comm}
	r.Comm = c
	return c
}
