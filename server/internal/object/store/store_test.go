package store

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

func TestLargeUnalignedWrite(t *testing.T) {
	r, o, data := onDisk(t, 8), ref(1), noise(1, wire.MaxPayload)
	r.write(o, 4097, data)
	r.reopen()
	r.want(o, 0, append(make([]byte, 4097), data...))
	if got, err := r.read(o, 4097+wire.MaxPayload-10, 100); err != nil || len(got) != 10 {
		t.Fatalf("a read across the end gave %d bytes, error %v", len(got), err)
	}
}

func TestStridedPiecesInAnyOrder(t *testing.T) {
	r, o := onDisk(t, 8), ref(1)
	runs := []*wire.Run{
		{Offset: 3, Length: 7, Stride: 100, Count: 50_000},
		{Offset: 6_000_000, Length: 300, Stride: -30_000, Count: 150},
		{Offset: 5, Length: 4, Stride: 0, Count: 3},
	}
	payload, model := noise(1, 7*50_000+300*150+12), make([]byte, 6_000_300)
	rest := payload
	for s := range span.Pieces(runs) {
		rest = rest[copy(model[s.Lo:s.Hi], rest):]
	}
	_, err := r.Write(Request{Object: o}, runs, payload)
	must(t, err)
	r.want(o, 0, model)

	var want []byte
	for s := range span.Pieces(runs) {
		want = append(want, model[s.Lo:s.Hi]...)
	}
	if _, _, err := r.Read(Request{Object: o}, runs, payload); err != nil || !bytes.Equal(payload, want) {
		t.Fatalf("the strided read differs, error %v", err)
	}
}

func TestReadingMakesNoFile(t *testing.T) {
	r, o := onDisk(t, 8), ref(1)
	truncate(o, 10)
	r.wantLength(o, 0)
	r.syncObject(o)
	r.space(o, 0, 1<<20, true, false)
	must(t, r.Advance([]*wire.Object{o})[0])
	must(t, r.Delete([]*wire.Object{o})[0])
	if names, err := os.ReadDir(filepath.Join(r.dir, format.ObjectsDir)); err != nil || len(names) > 0 {
		t.Fatalf("found %v, error %v", names, err)
	}
}

func TestSparseTerabyte(t *testing.T) {
	const far = 1 << 40
	r, o, data := onDisk(t, 8), ref(1), noise(1, blockSize)
	r.write(o, 0, data)
	if state := r.write(o, far, data); state.Used < 2*blockSize || state.Used > 1<<20 {
		t.Fatalf("two blocks use %d bytes", state.Used)
	}
	r.want(o, far/2, make([]byte, 10_000))
	r.wantSeek(o, 0, true, blockSize)
	r.wantSeek(o, blockSize, false, far)
	r.wantSeek(o, far, true, far+blockSize)
	r.wantSeek(o, far+blockSize, false, -1)
	r.wantSeek(o, 2*far, true, 2*far)

	r.space(o, 100, far, true, false)
	r.want(o, 0, append(data[:100:100], make([]byte, blockSize)...))
	r.want(o, far, append(make([]byte, 100), data[100:]...))
}

func (r *rig) wantSeek(o *wire.Object, off int64, hole bool, want int64) {
	r.t.Helper()
	if got, err := r.Seek(Request{Object: o}, off, hole); err != nil || got != want {
		r.t.Fatalf("seek from %d, hole %v: %d, error %v, want %d", off, hole, got, err, want)
	}
}

func TestReserveAndPunch(t *testing.T) {
	const size = 8 << 20
	r, o := onDisk(t, 8), ref(1)
	if state := r.space(o, 0, size, false, true); state.Length != 0 || state.Used < size {
		t.Fatalf("after reserving: %v", state)
	}
	r.write(o, 0, noise(1, 10))
	r.reopen()
	if state := r.space(o, size/2, size/2, true, false); state.Length != 10 || state.Used < size/2 || state.Used >= size {
		t.Fatalf("after punching half: %v", state)
	}
	if _, err := r.Space(Request{Object: o}, 0, wire.MaxFileSize, false, true); !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EFBIG) {
		t.Fatalf("reserving an exabyte: %v", err)
	}
	r.want(o, 0, noise(1, 10))
	truncate(o, 0)
	if state := r.syncObject(o); state.Used > blockSize {
		t.Fatalf("after a cut to nothing: %v", state)
	}
}

func TestSmallestMissedCut(t *testing.T) {
	r, o, data := onDisk(t, 8), ref(1), noise(1, 20_000)
	truncate(o, 10)
	r.write(o, 0, data)
	stale := &wire.Object{Ino: o.Ino, Index: o.Index, Group: o.Group, Generation: 1}
	truncate(o, 5000)
	truncate(o, 9000)
	r.write(o, 12_000, data)
	r.reopen()
	r.want(o, 0, slices.Concat(data[:5000], make([]byte, 7000), data))
	if _, err := r.Write(Request{Object: stale}, at(0, 1), []byte{1}); wire.CodeOf(err) != wire.CodeStaleGeneration {
		t.Fatalf("a write of an older generation: %v", err)
	}
	must(t, r.Advance([]*wire.Object{stale})[0])
}

func TestBytesBelowTheEndAreLost(t *testing.T) {
	r, o, data := onDisk(t, 8), ref(1), noise(1, 1000)
	o.End = 50_000
	r.wantEIO(o, 0, 1)
	r.want(o, 50_000, nil)
	r.write(o, 0, data)
	r.write(o, 60_000, data)
	o.End = 0
	r.reopen()
	r.want(o, 0, data)
	r.wantEIO(o, 1000, 1)
	r.wantEIO(o, 49_999, 1)
	r.want(o, 50_000, make([]byte, 10_000))
	r.wantSeek(o, 20_000, false, 20_000)
	r.wantSeek(o, 0, true, 50_000)

	r.write(o, 2001, data)
	r.space(o, 10_000, 100, true, false)
	r.reopen()
	r.want(o, 2001, data)
	r.want(o, 10_000, make([]byte, 100))
	r.wantEIO(o, 2000, 1)
	r.wantEIO(o, 3001, 1)

	truncate(o, 1000)
	r.write(o, 5000, data)
	r.want(o, 1000, make([]byte, 4000))
	if _, err := os.Stat(filepath.Join(r.dir, format.KeyOf(o).File()+format.LostSuffix)); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("the list of lost ranges is still there: %v", err)
	}
}

func TestBadBlock(t *testing.T) {
	r, o, data := onDisk(t, 8), ref(77), noise(1, 3*blockSize)
	r.write(o, 0, data)
	r.flip(format.KeyOf(o).File(), blockSize+9)
	r.wantEIO(o, 2*blockSize-1, 1)
	if r.logs.FilterField(zap.Uint64("inode", 77)).Len() != 1 {
		t.Fatalf("logged %v", r.logs.All())
	}
	around := []*wire.Run{{Length: 10, Stride: 2 * blockSize, Count: 2}}
	_, _, err := r.Read(Request{Object: o}, around, make([]byte, 20))
	must(t, err)

	// A write to part of the block must not confirm the rest.
	r.write(o, blockSize+100, data[blockSize+100:2*blockSize])
	r.want(o, blockSize+100, data[blockSize+100:])
	r.wantEIO(o, blockSize+9, 1)
	r.write(o, blockSize, data[blockSize:][:100])
	r.want(o, 0, data)
}

func TestDamagedFilesNeverReadAsZeros(t *testing.T) {
	for name, damage := range map[string]func(r *rig, name string) error{
		"no data file":    func(r *rig, name string) error { return r.disk.Remove(name) },
		"no sums file":    func(r *rig, name string) error { return r.disk.Remove(name + format.SumsSuffix) },
		"short data file": func(r *rig, name string) error { return os.Truncate(filepath.Join(r.dir, name), 5000) },
		"short sums file": func(r *rig, name string) error { return os.Truncate(filepath.Join(r.dir, name+format.SumsSuffix), 512) },
		"bad header":      func(r *rig, name string) error { r.flip(name+format.SumsSuffix, 41); return nil },
		"bad entry":       func(r *rig, name string) error { r.flip(name+format.SumsSuffix, format.EntryOffset(9000)); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			r, o := onDisk(t, 8), ref(1)
			o.End = r.write(o, 0, noise(1, 10_000)).Length
			r.reopen()
			must(t, damage(r, format.KeyOf(o).File()))
			r.wantEIO(o, 9000, 10)
			must(t, r.Delete([]*wire.Object{o})[0])
			if names, err := os.ReadDir(filepath.Join(r.dir, format.GroupDir(o.Group))); err != nil || len(names) > 0 {
				t.Fatalf("a delete left %v, error %v", names, err)
			}
		})
	}
}

func TestStampIsTheLatest(t *testing.T) {
	r := onDisk(t, 8)
	for _, c := range [][2]int64{{5, 5}, {3, 5}, {0, 5}, {9, 9}} {
		if state, err := r.Write(Request{Object: ref(1), Stamp: c[0]}, at(0, 1), []byte{1}); err != nil || state.Stamp != c[1] {
			t.Fatalf("after stamp %d: %v, error %v", c[0], state, err)
		}
	}
}

func TestOpenFilesAreBounded(t *testing.T) {
	const maxOpen, objects = 200, 1000
	r := onMemory(t, 1, maxOpen)
	for ino := range uint64(objects) {
		r.write(ref(ino), 0, noise(ino, 100))
		// A background sync keeps its objects open, and the runs file is open too.
		if n := r.memory.OpenFiles(); n > 2*(2*maxOpen+2)+1 {
			t.Fatalf("%d files are open", n)
		}
	}
	must(t, r.Close())
	if n := r.memory.OpenFiles(); n != 0 {
		t.Fatalf("%d files are open after Close", n)
	}
	r.Store = nil
	r.powerCut(0)
	for ino := range uint64(objects) {
		r.want(ref(ino), 0, noise(ino, 100))
	}
}

// Each writer fills a range with one value, so a reader must see only one.
func TestRequestsAreAtomic(t *testing.T) {
	const off, size = pageSize - 20_001, 47_000
	r := onDisk(t, 2)
	var all sync.WaitGroup
	for worker := range 8 {
		all.Go(func() {
			for i := range 150 {
				o := ref(uint64(i % 3))
				var err error
				switch {
				case worker < 3:
					_, err = r.Write(Request{Object: o}, at(off, size), bytes.Repeat([]byte{byte(worker + i)}, size))
				case worker == 3 && i%10 == 0:
					err = r.Delete([]*wire.Object{o})[0]
				case worker == 3:
					r.syncer.SyncDirty()
				case worker == 4:
					err = r.Sync(o)
				default:
					var got []byte
					if got, err = r.read(o, off, size); len(got) > 0 && bytes.Count(got, got[:1]) != size {
						err = errors.New("a read saw part of a write")
					}
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
}
