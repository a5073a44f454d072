package collective_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"testing"
)

func TestRanksShareTheSizeAndTruncateOnce(t *testing.T) {
	run(t, func(r *rank) {
		f := r.create(striped)
		check(t, f.WriteOnce(r.ctx, []byte("old content"), 5000))
		check(t, f.Close(r.ctx))

		f = must(r.open(os.O_RDONLY))
		if f.Size() != 5011 {
			t.Errorf("the size is %d", f.Size())
		}
		check(t, f.Flush(r.ctx))
		check(t, f.Close(r.ctx))

		f = must(r.open(os.O_WRONLY | os.O_TRUNC))
		check(t, f.WriteAt(r.ctx, []byte{byte('a' + r.Rank())}, whole, int64(r.Rank())))
		if f.Size() != 0 {
			t.Errorf("the size is %d after O_TRUNC", f.Size())
		}
		check(t, f.Close(r.ctx))
		wantBytes(t, "the file", r.content(), []byte("abc"))
	})
}

func TestRanksFlushToTheHighestMarkAndNeverShrink(t *testing.T) {
	run(t, func(r *rank) {
		f := r.create(striped)
		for _, mark := range []int64{20000, 100} {
			f.SetAllocated(on(r, 2, mark, 50))
			check(t, f.Flush(r.ctx))
			if f.Size() != 20000 || f.Allocated() != on(r, 2, mark, 50) {
				t.Errorf("the size is %d and the mark %d", f.Size(), f.Allocated())
			}
		}
		check(t, f.Close(r.ctx))
		wantBytes(t, "the file", r.content(), make([]byte, 20000))
	})
}

func TestRanksWriteOnceAfterEarlierReads(t *testing.T) {
	run(t, func(r *rank) {
		f := r.create(striped)
		got := make([]byte, 100)
		for version := range byte(10) {
			for range 3 * r.Rank() { // rank 0 is always early
				check(t, f.ReadAt(r.ctx, got, whole, 4050))
				wantBytes(t, "the header", got, bytes.Repeat([]byte{version}, 100))
			}
			check(t, f.WriteOnce(r.ctx, bytes.Repeat([]byte{version + 1}, 100), 4050))
		}
		check(t, f.Close(r.ctx))
	})
}

func TestRanksCloseAloneTheSecondTime(t *testing.T) {
	run(t, func(r *rank) {
		f := r.create(striped)
		check(t, f.Close(r.ctx))
		if r.Rank() == 1 && !errors.Is(f.Close(r.ctx), fs.ErrClosed) {
			t.Error("a second Close did not report a closed file")
		}
		wantFailure(t, f.WriteAtAll(r.ctx, nil, whole, 0), 0, fs.ErrClosed)
		wantFailure(t, f.Flush(r.ctx), 0, fs.ErrClosed)
	})
}
