package store

import (
	"bytes"
	"errors"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/store/syncer"
)

func TestPowerCutInAnAppendToASyncedBlock(t *testing.T) {
	data := noise(1, 7000)
	for seed := range uint64(200) {
		r, o := onMemory(t, seed, 8), ref(1)
		r.write(o, 0, data[:1000])
		r.syncObject(o)
		r.memory.DieIn(int(seed % 12))
		if _, err := r.Write(Request{Object: o}, at(1000, 6000), data[1000:]); err == nil {
			o.End = 7000
			_ = r.Sync(o)
		}
		r.powerCut(0.6)
		r.want(o, 0, data[:1000])
		got, err := r.read(o, 1000, 6000)
		if !errors.Is(err, syscall.EIO) && !bytes.Equal(got, data[1000:]) && (len(got) > 0 || o.End > 0) {
			t.Fatalf("seed %d: the append reads as %d other bytes, error %v", seed, len(got), err)
		}
	}
}

func TestRestartsRiseOnlyAfterAPowerCut(t *testing.T) {
	r := onMemory(t, 1, 8)
	want := func(n uint64) {
		t.Helper()
		r.syncObject(ref(1))
		if got := r.Restarts(); got != n {
			t.Fatalf("restarts is %d, want %d", got, n)
		}
	}
	r.kill()
	want(0)
	r.boots++
	r.reopen()
	want(0)
	r.powerCut(0)
	want(1)
	r.kill()
	want(1)
}

func TestALaterPowerCutSparesAKilledRun(t *testing.T) {
	r, data := onMemory(t, 1, 8), noise(1, 9000)
	r.write(ref(1), 0, data)
	r.kill()
	r.powerCut(0)
	r.want(ref(1), 0, data)
}

// The first crash leaves an unfinished append, and the second comes while that is repaired.
func TestCrashDuringRecovery(t *testing.T) {
	data := noise(1, 3*blockSize)
	for seed := range uint64(300) {
		r, o := onMemory(t, seed, 8), ref(1)
		r.write(o, 0, data[:1000])
		r.syncObject(o)
		r.memory.DieIn(3 + int(seed%2))
		_, _ = r.Write(Request{Object: o}, at(1000, 2*blockSize), data[1000:][:2*blockSize])
		r.kill()
		r.memory.DieIn(int(seed / 2 % 15))
		_, _ = r.read(o, 0, 1)
		if seed%7 == 0 {
			r.kill()
		} else {
			r.powerCut(0.6)
		}
		r.want(o, 0, data[:1000])
		r.write(o, 3*blockSize, data)
		r.want(o, 1000, make([]byte, 3*blockSize-1000))
	}
}

func TestFailedWriteKeepsBytesLost(t *testing.T) {
	r, o := onMemory(t, 1, 8), ref(1)
	r.write(o, 0, noise(1, 10))
	r.syncObject(o)
	o.End = 9000
	backwards := []*wire.Run{{Offset: pageSize, Length: 10, Count: 1}, {Offset: 10, Length: 8990, Count: 1}}
	for n := 0; ; n++ {
		r.memory.FillIn(n)
		if _, err := r.Write(Request{Object: o}, backwards, noise(2, 9000)); err == nil {
			return
		}
		r.memory.FillIn(-1)
		r.wantEIO(o, 8000, 1)
	}
}

func TestRecoveryDoesNotExcuseDamage(t *testing.T) {
	r, o, data := onMemory(t, 1, 8), ref(1), noise(1, 9000)
	name := format.KeyOf(o).File()
	for zone := range int64(3) {
		r.write(o, zone*zoneSize, data)
	}
	r.syncObject(o)

	r.write(o, 0, data)
	r.flip(name, 5)
	r.kill()
	r.wantEIO(o, 0, 10)

	r.write(o, zoneSize, data)
	r.syncer.SyncDirty()
	r.write(o, 2*zoneSize, data)
	r.flip(name, zoneSize)
	r.powerCut(0)
	r.wantEIO(o, zoneSize, 10)

	r.want(o, 2*zoneSize, data)
	r.flip(name, 2*zoneSize)
	r.powerCut(0)
	r.wantEIO(o, 2*zoneSize, 10)
}

func TestPowerCutWithMoreZonesThanAHeaderHolds(t *testing.T) {
	const zones = 5 * format.MaxHeaderSpans
	r, o, old := onMemory(t, 1, 8), ref(1), noise(1, blockSize)
	place := func(i int64) int64 { return i * 37 % zones * 3 * zoneSize }
	for i := range int64(zones) {
		r.write(o, place(i), old)
	}
	r.syncObject(o)
	for i := range int64(zones) {
		r.write(o, place(i), noise(2, 1000))
	}
	for i := range int64(zones) {
		if i%20 == 0 {
			r.powerCut(0.5)
		}
		r.want(o, place(i*3)+1000, old[1000:])
	}
}

func TestSyncsDuringWritesKeepTheirPromise(t *testing.T) {
	const record = 700
	for seed := range uint64(30) {
		r, data := onMemory(t, seed, 8), noise(seed, 2000*record)
		r.memory.DieIn(300 + 20*int(seed))
		var all sync.WaitGroup
		var synced [3]int64
		for i := range synced {
			all.Go(func() {
				for n := int64(0); r.Err() == nil; n++ {
					// Records of different goroutines share blocks.
					off := (n*int64(len(synced)) + int64(i)) * record
					if _, err := r.Write(Request{Object: ref(1)}, at(off, record), data[off:][:record]); err != nil {
						return
					}
					if n%3 == 2 {
						r.syncer.SyncDirty()
					} else if err := r.Sync(ref(1)); err == nil {
						synced[i] = n + 1
					}
				}
			})
		}
		all.Wait()
		r.powerCut(0.5)
		for i, count := range synced {
			for n := range count {
				off := (n*int64(len(synced)) + int64(i)) * record
				r.want(ref(1), off, data[off:][:record])
			}
		}
	}
}

func TestWritesAreSyncedWithinFiveSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, data := onMemory(t, 1, 1000), noise(1, 9000)
		for _, objects := range []uint64{1, 3, 2 * syncer.Bulk} {
			for ino := range objects {
				r.write(ref(objects<<10+ino), 0, data)
			}
			time.Sleep(5 * time.Second)
			r.powerCut(0)
			for ino := range objects {
				r.want(ref(objects<<10+ino), 0, data)
			}
		}
	})
}

func TestNoSyncPerWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, o, data := onMemory(t, 1, 8), ref(1), noise(1, blockSize)
		r.write(o, 0, data)
		writes := func() {
			for i := range int64(100) {
				r.write(o, i*blockSize, data)
			}
		}
		appending := r.syncsOf(writes)
		r.syncObject(o)
		clean := r.syncsOf(func() { r.syncObject(o) })
		if overwriting := r.syncsOf(writes); appending != 0 || clean != 0 || overwriting != 1 {
			t.Fatalf("%d syncs to append, %d for a clean object, %d to overwrite", appending, clean, overwriting)
		}
	})
}

func TestFullDisk(t *testing.T) {
	r, o, data := onMemory(t, 1, 8), ref(1), noise(1, 5000)
	r.write(o, 0, data)
	r.memory.FillIn(0)
	for _, target := range []*wire.Object{o, ref(3)} {
		if _, err := r.Write(Request{Object: target}, at(5000, 20_000), noise(2, 20_000)); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("writing to a full disk: %v", err)
		}
	}
	r.wantLength(o, 5000)
	r.kill()
	r.want(o, 0, data)
	truncate(o, 100)
	r.want(o, 0, data[:100])
	must(t, r.Delete([]*wire.Object{o})[0])
}

func TestFailedSyncStopsTheStore(t *testing.T) {
	r, o := onMemory(t, 1, 8), ref(1)
	r.write(o, 0, noise(1, 10))
	r.memory.FailSyncs(syscall.EIO)
	if err := r.Sync(o); err == nil {
		t.Fatal("the sync succeeded")
	}
	if err := <-r.Failed(); !errors.Is(err, syscall.EIO) {
		t.Fatalf("failed with %v", err)
	}
	r.memory.FailSyncs(nil)
	if err := r.Sync(o); err == nil {
		t.Fatal("a second sync succeeded")
	}
	if r.Close() == nil {
		t.Fatal("the stop was clean")
	}
	must(t, r.open())
	if r.syncObject(o); r.Restarts() != 1 {
		t.Fatal("clients can't tell that writes may be lost")
	}
}
