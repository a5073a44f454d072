package store

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
)

// remount ends the process, and has all that it wrote reach the disk before the next mount.
func (r *rig) remount() {
	r.die()
	must(r.t, r.memory.SyncAll())
	r.mount += "x"
	must(r.t, r.open())
}

func (r *rig) syncsOf(do func()) int {
	before := r.memory.Syncs()
	do()
	return r.memory.Syncs() - before
}

func TestAnObjectThatAFullDiskCannotRecoverIsNotUnknown(t *testing.T) {
	r, o := onMemory(t, 1, 8), ref(1)
	r.write(o, 0, noise(1, 4096))
	r.syncObject(o)
	r.write(o, 4096, noise(2, 4096))
	r.die()
	must(t, r.memory.SyncAll())
	data, err := r.memory.Open(format.KeyOf(o).File())
	must(t, err)
	must(t, errors.Join(data.Punch(4096, 4096), data.Close()))
	r.boots++
	r.memory.FillIn(0)
	must(t, r.open())
	if d, err := r.Digest(o, 0, false); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got %v and %v, want ENOSPC", d, err)
	}
	r.memory.FillIn(-1)
	r.want(o, 0, noise(1, 4096))
}

func TestANewMountCountsAsAPowerCut(t *testing.T) {
	for _, c := range []struct {
		before, after string
		restarts      uint64
	}{{"a", "a", 0}, {"a", "b", 1}, {"", "b", 0}, {"a", "", 0}} {
		r := onMemory(t, 1, 8)
		r.mount = c.before
		r.reopen()
		r.mount = c.after
		if r.kill(); r.Restarts() != c.restarts {
			t.Errorf("from mount %q to %q: %d restarts", c.before, c.after, r.Restarts())
		}
		r.mount = "after a clean stop"
		if r.reopen(); r.Restarts() != c.restarts {
			t.Errorf("a clean stop counts as a power cut")
		}
	}
}

func TestACleanRemountLosesNothing(t *testing.T) {
	for _, synced := range []int{0, 1000, blockSize} {
		r, o := onMemory(t, 1, 8), ref(1)
		r.mount = "a"
		r.reopen()
		// Binary data, with zeros and a hole, that is written in pieces and out of order.
		data := slices.Concat(noise(1, 5000), make([]byte, 300), noise(2, 1000), make([]byte, 4*blockSize), noise(3, 99), make([]byte, 9))
		r.write(o, 0, data[:synced])
		r.syncObject(o)
		last := len(data) - 108
		r.write(o, int64(last), data[last:])
		r.write(o, 5100, data[5100:6300])
		r.write(o, int64(synced), data[synced:5100])
		// The process dies in a further append.
		r.memory.DieIn(2)
		if _, err := r.Write(Request{Object: o}, at(int64(len(data)), 50), noise(4, 50)); err == nil {
			t.Fatal("the append succeeded")
		}
		r.remount()
		r.want(o, 0, data)
		if d := r.digest(o); len(d.Guessed) > 0 || !d.Interrupted || r.Restarts() != 1 {
			t.Fatalf("%d restarts, digest %v", r.Restarts(), d)
		}
	}
}

// Whatever a power cut keeps of appended records is right, and a lucky one keeps some.
func TestPowerCutKeepsOnlyProvenAppends(t *testing.T) {
	kept := 0
	for seed := range uint64(150) {
		r, o := onMemory(t, seed, 8), ref(1)
		record := []int{100, blockSize}[seed%2]
		data := noise(1, 5*record)
		for off := 0; off < len(data); off += record {
			o.End = r.write(o, int64(off), data[off:][:record]).Length
		}
		r.powerCut(0.95)
		for off := 0; off < len(data); off += record {
			if got, err := r.read(o, int64(off), record); err == nil && bytes.Equal(got, data[off:][:record]) {
				kept++
			} else if !errors.Is(err, syscall.EIO) {
				t.Fatalf("seed %d: at %d read %v, error %v", seed, off, got, err)
			}
		}
	}
	if kept == 0 {
		t.Fatal("no power cut kept anything")
	}
}

func TestNoTailIsKeptAfterAFailedSync(t *testing.T) {
	r, o := onMemory(t, 1, 8), ref(1)
	r.write(o, 0, noise(1, blockSize))
	r.memory.FailSyncs(syscall.EIO)
	if r.Sync(o) == nil {
		t.Fatal("the sync succeeded")
	}
	r.memory.FailSyncs(nil)
	r.kill()
	r.kill()
	r.wantEIO(o, 0, 1)
}

func TestPowerCutSparesTheHolesOfASparseFile(t *testing.T) {
	const size = 64 << 20
	data := noise(1, blockSize)
	for name, c := range map[string]struct {
		size, off int64
		reserve   bool
	}{
		"far":              {size, 60 << 20, false},
		"near":             {size, 3 * blockSize, false},
		"past the size":    {size, size, false},
		"no size":          {0, 60 << 20, false},
		"no size, reserve": {0, 1 << 20, true},
	} {
		for seed := range uint64(40) {
			r, o := onMemory(t, seed, 8), ref(1)
			head := data[:seed%2*blockSize]
			o.End, o.Size = r.write(o, 0, head).Length, c.size
			if c.reserve {
				r.space(o, 0, 2<<20, false, true)
			}
			r.syncObject(o)
			o.End = r.write(o, c.off, data).Length
			r.powerCut(float64(seed%4) / 3)
			r.want(o, 0, head)
			r.want(o, blockSize, make([]byte, blockSize))
			r.want(o, c.off-blockSize, make([]byte, blockSize))
			if first, err := r.Inspect(o, -1); err != nil || first >= 0 && first < c.off {
				t.Fatalf("%s, seed %d: lost bytes at %d, error %v", name, seed, first, err)
			}
			got, err := r.read(o, c.off, blockSize)
			if !errors.Is(err, syscall.EIO) && !bytes.Equal(got, data) && !bytes.Equal(got, make([]byte, blockSize)) {
				t.Fatalf("%s, seed %d: the write reads as %d other bytes, error %v", name, seed, len(got), err)
			}
		}
	}
}

func TestASparseFileMayBeLargerThanTheFilesystemAllows(t *testing.T) {
	for _, size := range []int64{wire.MaxFileSize, math.MaxInt64} {
		r, o, data := onMemory(t, 1, 8), ref(1), noise(1, 100)
		r.write(o, 0, data)
		r.hook().maxSize = 16 * wire.SafeObjectSize
		o.Size = size
		r.write(o, 1<<20, data)
		r.powerCut(0)
		r.want(o, 0, data)
		r.want(o, blockSize, make([]byte, blockSize))
	}
}

func TestASparseFileKeepsItsLosses(t *testing.T) {
	for seed := range uint64(30) {
		r, o := onMemory(t, seed, 8), ref(1)
		o.End, o.Size = 2*blockSize, 1<<20
		_, err := r.Write(Request{Object: o}, at(1<<19, 10), noise(1, 10))
		must(t, err)
		r.powerCut(0.5)
		o.End = 0
		r.wantEIO(o, 2*blockSize-1, 1)
		r.want(o, 2*blockSize, make([]byte, blockSize))
	}
}

func TestFillingASparseFileTakesFewSyncs(t *testing.T) {
	const writes, step = 256, zoneSize / 8
	for name, order := range map[string]func(i int64) int64{
		"in order":    func(i int64) int64 { return i },
		"reordered":   func(i int64) int64 { return i ^ 3 },
		"interleaved": func(i int64) int64 { return i%4*writes/4 + i/4 },
	} {
		for _, size := range []int64{0, writes * step} {
			synctest.Test(t, func(t *testing.T) {
				r, o, data := onMemory(t, 1, 8), ref(1), noise(1, 512)
				o.Size = size
				r.write(o, 0, data)
				r.syncObject(o)
				half := func(from int64) int {
					return r.syncsOf(func() {
						for i := range int64(writes / 2) {
							o.End = r.write(o, order(from+i)*step, data).Length
						}
					})
				}
				first := half(0)
				r.syncer.SyncDirty()
				// Each writer that is behind the synced length opens its zones once.
				if second := half(writes / 2); first > 2 || second > 5 {
					t.Errorf("%s, size %d: %d syncs, then %d", name, size, first, second)
				}
			})
		}
	}
}

func TestPowerCutSparesTheSyncedPartOfALog(t *testing.T) {
	const synced = 100_000
	data := noise(1, synced+3*2000)
	for seed := range uint64(250) {
		r, o := onMemory(t, seed, 8), ref(1)
		o.End = r.write(o, 0, data[:synced]).Length
		r.syncObject(o)
		r.memory.DieIn(int(seed % 25))
		line := []int{30, 2000}[seed%2]
		for i := range 3 {
			if state, err := r.Write(Request{Object: o}, at(o.End, line), data[o.End:][:line]); err == nil {
				o.End = state.Length
			}
			if i == 1 && seed%3 == 0 {
				r.syncer.SyncDirty()
			}
		}
		r.powerCut(0.7)
		r.memory.DieIn(int(seed % 19))
		_, _ = r.read(o, 0, synced)
		if seed%5 < 2 {
			r.kill()
		} else {
			r.powerCut(0.7)
		}
		r.want(o, 0, data[:synced])
		if got, err := r.read(o, synced, int(o.End-synced)); !errors.Is(err, syscall.EIO) && !bytes.Equal(got, data[synced:o.End]) {
			t.Fatalf("seed %d: the appended lines read as %d other bytes, error %v", seed, len(got), err)
		}
	}
}

func TestALongUnverifiedHoleIsVerifiedAtOnce(t *testing.T) {
	const far = 1 << 40
	r, o, data := onMemory(t, 1, 8), ref(1), noise(1, blockSize)
	r.write(o, 0, data)
	r.write(o, far, data)
	r.syncObject(o)
	r.write(o, 0, data)
	r.powerCut(0)
	if next := r.digest(o).Next; next < far-zoneSize {
		t.Fatalf("the next page to compare is at %d", next)
	}
}

func TestOnlyAChangingObjectIsInterrupted(t *testing.T) {
	r, data := onMemory(t, 1, 8), noise(1, 5000)
	idle, killed, busy := ref(1), ref(2), ref(3)
	for _, o := range []*wire.Object{idle, killed, busy} {
		r.write(o, 0, data)
	}
	r.syncer.SyncDirty()
	r.write(killed, 0, data)
	r.kill()
	r.write(busy, 0, data)
	r.powerCut(0)
	for range 2 {
		if r.digest(idle).Interrupted || r.digest(killed).Interrupted || !r.digest(busy).Interrupted {
			t.Fatalf("idle: %v\nkilled: %v\nbusy: %v", r.digest(idle), r.digest(killed), r.digest(busy))
		}
		r.reopen()
	}
}
