package jobs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
)

func TestOutputComesWholeAndInPieces(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	flushes := 0
	r := NewRunner(func() error { flushes++; return nil })
	defer r.Wait()
	defer stop()
	want, failure := gen.Bytes(1, 3*PieceBytes+5), errors.New("the job fails at its end")
	id, err := r.Start(ctx, func(_ context.Context, out Output) error {
		_, err := out.Write(want)
		return cmp.Or(err, failure)
	})
	expect.NoError(t, err)
	var got []byte
	for pulls := 0; err == nil; pulls++ {
		var piece *wire.JobOutput
		if piece, err = r.Pull(ctx, id); len(piece.GetData()) > PieceBytes || piece.GetLast() || err == nil && flushes != pulls+1 {
			t.Fatalf("pull %d gave %d bytes after %d flushes, and is the last: %v", pulls, len(piece.Data), flushes, piece.Last)
		}
		got = append(got, piece.GetData()...)
	}
	if !errors.Is(err, failure) || !bytes.Equal(got, want) {
		t.Errorf("got %d of %d bytes, and %v", len(got), len(want), err)
	}
}

func TestAJobThatNobodyPullsFromIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewRunner(func() error { return nil })
		id, err := r.Start(t.Context(), func(_ context.Context, out Output) error {
			_, err := out.Write(make([]byte, 2*PieceBytes))
			return err
		})
		expect.NoError(t, err)
		r.Wait()
		if _, err := r.Pull(t.Context(), id); !errors.Is(err, syscall.ESRCH) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAJobCanWaitForItsFirstPull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := NewRunner(func() error { return nil }), false
		id, err := r.Start(t.Context(), func(_ context.Context, out Output) error {
			began = out.AwaitPull() == nil
			return nil
		})
		expect.NoError(t, err)
		synctest.Wait()
		expect.Equal(t, "whether it began before the pull", began, false)
		piece, err := r.Pull(t.Context(), id)
		expect.NoError(t, err)
		expect.Equal(t, "whether it began and ended after it", began && piece.Last, true)
	})
}
