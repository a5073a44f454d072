package readahead

import (
	"bytes"
	"iter"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/striping"
)

const fileSize = 64 * ChunkSize

// A fakeFile has the byte fill everywhere.
type fakeFile struct {
	Cache
	streams   Streams
	file      objects.File
	fill      byte
	err       error
	unsettled bool
}

func (f *fakeFile) Fetch(_ objects.File, segments iter.Seq[split.Segment], _ int64) error {
	for s := range segments {
		copy(s.Buf, bytes.Repeat([]byte{f.fill}, len(s.Buf)))
	}
	return f.err
}

func (f *fakeFile) Unsettled(extent.Span) bool { return f.unsettled }

func withFile(t *testing.T, test func(*testing.T, *fakeFile)) {
	synctest.Test(t, func(t *testing.T) {
		pattern, err := striping.New(layout.Layout{Distribution: layout.Simple, StripeSize: ChunkSize, StripeCount: 4})
		if err != nil {
			t.Fatal(err)
		}
		mon, f := monitor.New(time.Minute), &fakeFile{file: objects.File{Map: pattern}, fill: 'a'}
		f.Cache = NewPool(mon, 4*ChunkSize).NewCache(f)
		defer mon.Join()
		defer mon.Stop()
		mon.Lock()
		defer mon.Unlock()
		test(t, f)
	})
}

// read reads the i'th half of a chunk, and lets the fetches that it has started end.
func (f *fakeFile) read(t *testing.T, i int64) Buffers {
	got, err := f.Read(t.Context(), &f.streams, f.file, extent.Between(i*ChunkSize/2, (i+1)*ChunkSize/2), fileSize)
	if err != nil {
		t.Fatal(err)
	}
	f.pool.mon.Unlocked(synctest.Wait)
	return got
}

func TestStreamIsServedWithinTheMemoryBound(t *testing.T) {
	withFile(t, func(t *testing.T, f *fakeFile) {
		for i := range int64(20) {
			got := f.read(t, i)
			if !got.Shared() || bytes.Count(slices.Concat(got.Pieces...), []byte("a")) != ChunkSize/2 || f.pool.Used() > f.pool.limit {
				t.Fatalf("read %d got %d pieces, with %d bytes in use", i, len(got.Pieces), f.pool.Used())
			}
			got.ReleaseLocked()
		}
		if f.Expire(time.Now()); f.pool.Used() == 0 {
			t.Error("new chunks expired")
		}
		if f.Expire(time.Now().Add(2 * chunkLife)); f.pool.Used() != 0 {
			t.Errorf("%d bytes never expire", f.pool.Used())
		}
	})
}

func TestDroppedBytesStayOnlyForTheirReader(t *testing.T) {
	withFile(t, func(t *testing.T, f *fakeFile) {
		held := f.read(t, 0)
		f.Drop(extent.Everything)
		f.fill = 'b'
		if next := f.read(t, 1); next.Shared() && next.Pieces[0][0] != 'b' || held.Pieces[0][0] != 'a' {
			t.Error("a dropped chunk was served, or changed under its reader")
		}
		f.Drop(extent.Everything)
		before := f.pool.Used()
		if held.ReleaseLocked(); before-f.pool.Used() != ChunkSize {
			t.Errorf("the release freed %d bytes", before-f.pool.Used())
		}
	})
}

func TestReadIsLeftToTheCallerIfItCannotBeFetched(t *testing.T) {
	for name, spoil := range map[string]func(*fakeFile){
		"a failure":         func(f *fakeFile) { f.err = syscall.EIO },
		"a write under way": func(f *fakeFile) { f.unsettled = true },
	} {
		withFile(t, func(t *testing.T, f *fakeFile) {
			if spoil(f); f.read(t, 0).Shared() || f.pool.Used() != 0 {
				t.Errorf("with %s the read was served, or %d bytes stay", name, f.pool.Used())
			}
		})
	}
}
