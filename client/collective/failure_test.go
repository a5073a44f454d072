package collective_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/client/collective"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/layout/datatype"
)

// life makes every collective call in turn, until one fails, and says which did.
func life(r *rank) (call int, err error) {
	f, err := r.open(os.O_RDWR|os.O_CREATE|os.O_TRUNC, client.WithLayout(striped))
	if err != nil {
		return 0, err
	}
	defer f.Close(r.cancelledOn(r.Rank()))
	f.SetBudget(6000)
	f.SetAllocated(30000)
	buf := make([]byte, 6000)
	for i, do := range []func() error{
		func() error { return f.WriteAtAll(r.ctx, buf, whole, int64(6000*r.Rank())) },
		func() error { return r.interleave(f, 500) },
		func() error { return f.WriteAtAll(r.ctx, buf, whole, 0) },
		func() error { return f.ReadAtAll(r.ctx, buf, whole, 0) },
		func() error { return f.WriteOnce(r.ctx, buf, 0) },
		func() error { return f.Flush(r.ctx) },
		func() error { return f.Close(r.ctx) },
	} {
		if err := do(); err != nil {
			return 1 + i, err
		}
	}
	return 0, nil
}

// atEveryStep runs life once for each of its exchanges, with a rank failing just
// before that one. The ranks take turns to be the victim.
func atEveryStep(t *testing.T, prepare func(r *rank) (fail func()), want error) {
	calls := make([]int, ranks) // the one that failed, on the ranks of this process
	stride := 1
	if underMPI {
		stride = 7 // processes that share a processor are slow to meet
	}
	for step, last := int(gen.Seed(t)%uint64(stride)), false; !last && !t.Failed(); step += stride {
		victim, outcomes := step%ranks, make([]error, ranks)
		run(t, func(r *rank) {
			c, exchanges := r.tap(), 0
			if r.Rank() == victim {
				fail := prepare(r)
				defer fail()
				c.before = func() {
					if exchanges == step {
						fail()
					}
				}
			}
			c.after = func([][]byte) { exchanges++ }
			calls[r.Rank()], outcomes[r.Rank()] = life(r)
		})
		// The communicator may be spent, so the ranks compare notes on a new one.
		run(t, func(r *rank) {
			err := outcomes[r.Rank()]
			note := fmt.Appendf(nil, "call %d: %v", calls[r.Rank()], err)
			for _, other := range must(r.Exchange(r.ctx, [][]byte{note, note, note})) {
				if !bytes.Equal(other, note) {
					t.Errorf("step %d: one rank ended at %s, and another at %s", step, note, other)
				}
			}
			if err != nil {
				wantFailure(t, err, victim, want)
			}
			if underMPI || r.Rank() == 0 {
				last = err == nil
			}
		})
		if last && step < 30 {
			t.Errorf("the failure at step %d went unnoticed", step)
		}
	}
}

func TestRanksAllFailWhenOneIsCancelled(t *testing.T) {
	atEveryStep(t, func(r *rank) (cancel func()) {
		r.ctx, cancel = context.WithCancel(r.ctx)
		return cancel
	}, context.Canceled)
}

func TestRanksAllFailWhenOneLosesItsClient(t *testing.T) {
	atEveryStep(t, func(r *rank) func() {
		r.client = must(client.Dial(r.ctx, ""))
		return func() { _ = r.client.Close() }
	}, fs.ErrClosed)
}

func TestRanksAllGetTheErrorOfAnAggregator(t *testing.T) {
	run(t, func(r *rank) {
		f := r.create(layout.Layout{Distribution: layout.Basic})
		err := f.WriteAtAll(r.ctx, []byte{1}, whole, on[int64](r, 2, math.MaxInt64-1, 0))
		wantFailure(t, err, 0, syscall.EFBIG)
		if e, ok := errors.AsType[*fs.PathError](err); !ok || e.Op != "write" || strings.Count(err.Error(), r.name) != 1 {
			t.Errorf("got the error %v", err)
		}
		check(t, f.Close(r.ctx))
	})
}

func TestRanksRefuseBadArgumentsBeforeAnyIO(t *testing.T) {
	run(t, func(r *rank) {
		f, buf := r.create(striped), []byte("12345678")
		refused := func(err error) {
			t.Helper()
			wantFailure(t, err, 1, fs.ErrInvalid)
		}
		check(t, f.SetView(r.ctx, 100, datatype.Int32, must(datatype.Resized(0, 8, datatype.Int32))))
		falling := must(datatype.HVector(2, 1, -4, datatype.Int32))
		refused(f.SetView(r.ctx, on[int64](r, 1, -1, 0), whole, whole))
		refused(f.SetView(r.ctx, 8, whole, on(r, 1, falling, whole)))
		refused(f.SetView(r.ctx, 0, on(r, 1, datatype.Int64, whole), datatype.Int32))

		for _, transfer := range []func(context.Context, []byte, datatype.Type, int64) error{f.ReadAtAll, f.WriteAtAll} {
			for _, off := range []int64{-1, math.MaxInt64, math.MaxInt64 / 4, math.MaxInt64/8 - 3} {
				refused(transfer(r.ctx, buf, whole, on(r, 1, off, 0)))
			}
			refused(transfer(r.ctx, on(r, 1, buf[:7], buf), whole, 0))
			refused(transfer(r.ctx, buf, on(r, 1, datatype.Complex128, whole), 0))
			refused(transfer(r.ctx, buf, on(r, 1, falling, whole), 0))
		}
		for _, off := range []int64{-1, math.MaxInt64, 1} {
			refused(f.WriteOnce(r.ctx, buf, on(r, 1, off, 0)))
		}
		refused(f.WriteOnce(r.ctx, on(r, 1, nil, buf), 0))
		f.SetAllocated(on[int64](r, 1, -1, 10))
		refused(f.Flush(r.ctx))
		check(t, f.SetView(r.ctx, 0, whole, on(r, 1, must(datatype.Contiguous(0, datatype.Byte)), whole)))
		refused(f.WriteAtAll(r.ctx, buf, whole, 0))
		check(t, f.WriteAtAll(r.ctx, nil, whole, 0))

		check(t, f.Close(r.ctx))
		wantBytes(t, "the buffer", buf, []byte("12345678"))
		wantBytes(t, "the file", r.content(), nil)
	})
}

func TestRanksOpenAllOrNone(t *testing.T) {
	run(t, func(r *rank) {
		open := func(c *client.Client, name string, flag int) error {
			_, err := collective.Open(r.ctx, r, c, name, flag, 0o644)
			return err
		}
		const create = os.O_RDWR | os.O_CREATE
		wantFailure(t, open(on(r, 2, nil, r.client), r.name, create), 2, fs.ErrInvalid)
		wantFailure(t, open(r.client, on(r, 2, "/other", r.name), create), 2, fs.ErrInvalid)
		wantFailure(t, open(r.client, r.name, on(r, 2, os.O_RDWR, create)), 2, fs.ErrInvalid)
		wantFailure(t, open(r.client, r.name, create|os.O_APPEND), 0, fs.ErrInvalid)
		wantFailure(t, open(r.client, r.name, os.O_CREATE|os.O_TRUNC), 0, fs.ErrInvalid)
		wantFailure(t, open(r.client, r.name, os.O_RDWR), 0, fs.ErrNotExist)
		wantFailure(t, open(r.client, "/", os.O_RDONLY), 0, syscall.EISDIR)
		if _, err := collective.Open(r.ctx, nil, r.client, r.name, create, 0o644); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("with no communicator: %v", err)
		}

		f := r.create(striped)
		check(t, f.WriteOnce(r.ctx, []byte("kept"), 0))
		check(t, f.Close(r.ctx))
		wantFailure(t, open(r.client, r.name, create|os.O_EXCL), 0, fs.ErrExist)
		closed := must(client.Dial(r.ctx, ""))
		check(t, closed.Close())
		wantFailure(t, open(on(r, 1, closed, r.client), r.name, create|os.O_TRUNC), 1, fs.ErrClosed)

		f = must(r.open(os.O_RDONLY))
		wantFailure(t, f.WriteAtAll(r.ctx, nil, whole, 0), 0, syscall.EBADF)
		wantFailure(t, f.WriteOnce(r.ctx, []byte("lost"), 0), 0, syscall.EBADF)
		check(t, f.Close(r.ctx))
		wantBytes(t, "the file", r.content(), []byte("kept"))
	})
}

func TestRanksThatMakeDifferentCallsGetAnError(t *testing.T) {
	run(t, func(r *rank) {
		f, g := r.create(striped), must(r.open(os.O_RDWR))
		wantFailure(t, on(r, 1, f.ReadAtAll, f.WriteAtAll)(r.ctx, []byte{1}, whole, 0), 1, fs.ErrInvalid)
		wantFailure(t, on(r, 2, g, f).Flush(r.ctx), 2, fs.ErrInvalid)
		if r.Rank() == 0 {
			check(t, barrier(r.ctx, r))
		} else {
			wantFailure(t, f.Flush(r.ctx), 0, fs.ErrInvalid)
		}
		check(t, errors.Join(f.Close(r.ctx), g.Close(r.ctx)))
	})
}
