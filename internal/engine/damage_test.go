package engine

import (
	"bytes"
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/wire"
)

// logWithLostTail returns a file whose first large bytes are all that is left of it.
func logWithLostTail(t *testing.T, e *Engine) (*fakeIO, *File) {
	io, f := fakeIOFor(t, e), create(t, e, "log")
	fill(t, f, 0, large)
	check(t, f.Sync(t.Context()))
	fill(t, f, large, 10)
	check(t, f.Close(t.Context()))
	io.cutPower(extent.Between(large, large+10))
	return io, must(e.Open(t.Context(), f.Ino(), os.O_RDONLY))
}

func TestReadReturnsWhatLiesBeforeLostBytes(t *testing.T) {
	_, f := logWithLostTail(t, dial(t, startCluster(t)))
	for _, c := range []struct {
		off, length, want int
		flags             Flags
		fails             bool
	}{
		{0, 1 << 20, large, 0, true},
		{0, large, large, 0, false},
		{large - 1, 2, 1, Direct, true},
		{large, 4096, 0, 0, true},
		{large + 10, 4096, 0, 0, false},
		{large / 4096 * 4096, 4096, 0, Pages, true},
	} {
		p := make([]byte, c.length)
		n, err := f.Read(t.Context(), p, int64(c.off), c.flags)
		if n != c.want || errors.Is(err, syscall.EIO) != c.fails || bytes.Count(p[:n], []byte("x")) != n {
			t.Errorf("%+v: got %d bytes and %v", c, n, err)
		}
	}
	// Read-ahead meets the loss long before the reader does.
	p := make([]byte, 1000)
	for off := int64(0); off < large; off += int64(len(p)) {
		if n, err := f.Read(t.Context(), p, off, 0); n != len(p) || err != nil {
			t.Fatalf("at %d got %d bytes and %v", off, n, err)
		}
	}
}

func TestFileThatMayHaveLostBytesAvoidsThePageCache(t *testing.T) {
	e, ctx := dial(t, startCluster(t)), t.Context()
	io, f := logWithLostTail(t, e)
	suits := func(want bool, what string) {
		t.Helper()
		if got := f.SuitsPageCache(ctx); got != want {
			t.Errorf("with %s: got %v", what, got)
		}
	}
	suits(false, "a lost tail that nobody has reported")
	io.cutPower(extent.Span{})
	suits(true, "a whole file")
	_, before := e.Messages()
	suits(true, "a whole file again")
	if _, after := e.Messages(); after != before {
		t.Errorf("the second open took %d requests for data", after-before)
	}

	grant := func(damaged bool) {
		e.mon.Lock()
		defer e.mon.Unlock()
		e.install(&wire.View{Inode: f.n.lease.Meta(), Lease: f.n.lease.Held(), Seq: f.n.lease.Seq() + 1, Damaged: damaged})
	}
	grant(true)
	suits(false, "the metadata server's word")
	grant(false)
	suits(true, "that word taken back")
	io.cutPower(extent.Between(10, 20))
	if _, err := f.Read(ctx, make([]byte, 4096), 0, Pages); err == nil {
		t.Error("a page with lost bytes was read")
	}
	suits(false, "a read that has failed")
}
