package store

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/loop"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

const (
	mib = 1 << 20
	// slack allows for the blocks in which a filesystem lists a file's extents.
	slack = 16 * blockSize
)

// taken returns the disk that an object's file really takes.
func (r *rig) taken(o *wire.Object, suffix string) int64 {
	return r.volume.UsedBy(format.KeyOf(o).File() + suffix)
}

func (r *rig) wantAbout(what string, got, want int64) {
	r.t.Helper()
	if got < want || got > want+slack {
		r.t.Fatalf("%s: %d bytes, want %d", what, got, want)
	}
}

func (r *rig) wantReserved(o *wire.Object, want ...span.Span) {
	r.t.Helper()
	var got span.Set
	for off, more := int64(0), true; more; more = off != 0 {
		spans, next, err := r.Reserved(o, off)
		must(r.t, err)
		got, off = got.Plus(spans), next
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("reserved: %v, want %v", got, want)
	}
}

// eachDisk runs a test on the fake disk, on a real one, and on tmpfs, which has no extents.
func eachDisk(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("fake", func(t *testing.T) { test(t, onMemory(t, 1, 8)) })
	t.Run("real", func(t *testing.T) { test(t, onDisk(t, 8)) })
	t.Run("tmpfs", func(t *testing.T) {
		dir, err := os.MkdirTemp("/dev/shm", "pfs-test")
		if err != nil {
			t.Skip("needs a tmpfs: ", err)
		}
		t.Cleanup(func() { os.RemoveAll(dir) })
		if err := unix.Cachestat(^uint(0), &unix.CachestatRange{}, &unix.Cachestat_t{}, 0); !errors.Is(err, unix.EBADF) {
			t.Skip("needs cachestat, of Linux 6.5: ", err)
		}
		test(t, inFolder(t, dir, 8))
	})
}

func TestOnlyWrittenBytesAreUsed(t *testing.T) {
	r, o, data := onDisk(t, 8), ref(1), noise(1, mib)
	var written, end int64
	grow := func(count int) {
		t.Helper()
		for range count {
			state := r.write(o, end, data)
			written, end = written+mib, end+mib
			r.wantAbout("used", state.Used, written)
		}
	}
	grow(9)
	// What XFS holds ready past the end must not stay in a hole, whichever way that is made.
	end += 100 * mib
	grow(5)
	r.wantAbout("used after a reservation", r.space(o, end+100*mib, mib, false, true).Used, written+mib)
	written, end = written+mib, end+101*mib
	grow(5)
	r.syncer.SyncDirty()
	r.wantAbout("taken after the background sync", r.taken(o, ""), written)
}

func TestASmallXFSHoldsNothingReady(t *testing.T) {
	if *dirFlag != "" {
		t.Skip("it has a filesystem of its own")
	}
	r, o, data := inFolder(t, loop.Mount(t, "xfs", 320*mib), 8), ref(1), noise(1, mib)
	for end := int64(0); end < 10*mib; end += mib {
		r.write(o, end, data)
		r.wantAbout("taken", r.taken(o, ""), end+mib)
	}
}

func TestReservedListsDiskWithoutData(t *testing.T) {
	eachDisk(t, func(t *testing.T, r *rig) {
		o := ref(1)
		r.wantReserved(o)
		r.write(o, 0, noise(1, blockSize))
		r.wantReserved(o)
		r.space(o, 0, 3*mib, false, true)
		r.space(o, 8*mib, mib+100, false, true)
		r.write(o, 2*mib, noise(2, 10))
		r.want(o, mib, make([]byte, mib)) // to the filesystem, a block that has been read is data
		want := []span.Span{span.Of(blockSize, 2*mib), span.Of(2*mib+blockSize, 3*mib), span.Of(8*mib, 9*mib+100)}
		// More pieces than one listing holds.
		for off := int64(16 * mib); off < 17*mib; off += 2 * blockSize {
			r.space(o, off, blockSize, false, true)
			want = append(want, span.Of(off, off+blockSize))
		}
		want[2].Hi = span.RoundUp(want[2].Hi, blockSize)
		r.wantReserved(o, want...)

		other := ref(2)
		fits := func(int64) error { return nil }
		must(t, r.ReserveCopy(other, span.All(), want, fits))
		r.wantReserved(other)
		must(t, r.Shape(other, 0, nil))
		must(t, r.ReserveCopy(other, span.All(), want, fits))
		r.wantReserved(other, want...)
		must(t, r.ReserveCopy(other, span.Of(8*mib, wire.MaxFileSize), want[2:4], fits))
		r.wantReserved(other, want[:4]...)
	})
}

func TestReleaseKeepsWritesAndEarlierReservations(t *testing.T) {
	eachDisk(t, func(t *testing.T, r *rig) {
		o, data, zeros := ref(1), noise(1, 5000), make([]byte, blockSize)
		r.space(o, mib, mib, false, true)
		survey, _, err := r.Survey(o, at(0, 16*mib))
		if want := (span.Set{span.Of(0, mib), span.Of(2*mib, 16*mib)}); err != nil || !slices.Equal(survey.Missing, want) || survey.Bytes != 15*mib {
			t.Fatalf("survey: %+v, error %v, want %v", survey, err, want)
		}
		r.space(o, 0, 16*mib, false, true)
		r.write(o, 100, data)
		r.write(o, 3*mib, zeros)
		r.write(o, 5*mib+1, data)
		state, err := r.Release(Request{Object: o}, survey.Missing)
		must(t, err)
		r.wantAbout("used", state.Used, mib+5*blockSize)
		r.wantReserved(o, span.Of(mib, 2*mib))
		r.reopen()
		r.wantLength(o, 5*mib+1+5000)
		r.want(o, 100, data)
		r.want(o, 3*mib, zeros)
		r.want(o, 5*mib+1, data)
	})
}

func TestReleaseFreesHolesThatHaveBeenRead(t *testing.T) {
	eachDisk(t, func(t *testing.T, r *rig) {
		o, data := ref(1), noise(1, blockSize)
		r.write(o, 0, data)
		r.write(o, 8*mib, data)
		r.want(o, 0, slices.Concat(data, make([]byte, 8*mib-blockSize), data))
		survey, _, err := r.Survey(o, at(0, 16*mib))
		must(t, err)
		r.space(o, 0, 16*mib, false, true)
		r.want(o, 0, slices.Concat(data, make([]byte, 8*mib-blockSize), data))
		state, err := r.Release(Request{Object: o}, survey.Missing)
		must(t, err)
		r.wantAbout("used", state.Used, 2*blockSize)
		r.want(o, 0, slices.Concat(data, make([]byte, 8*mib-blockSize), data))
	})
}

func TestReleaseKeepsDataWhoseSumsAreWiped(t *testing.T) {
	eachDisk(t, func(t *testing.T, r *rig) {
		o, data := ref(1), noise(1, 2*blockSize)
		r.write(o, 0, data)
		r.reopen()
		sums, err := r.disk.Open(format.KeyOf(o).File() + format.SumsSuffix)
		must(t, err)
		must(t, errors.Join(sums.WriteSync(make([]byte, 2*format.EntrySize), format.EntryOffset(0)), sums.Close()))
		state, err := r.Release(Request{Object: o}, span.Set{span.Of(0, mib)})
		must(t, err)
		r.wantAbout("used", state.Used, 2*blockSize)
	})
}

func TestReleaseFreesTheSumsToo(t *testing.T) {
	eachDisk(t, func(t *testing.T, r *rig) {
		o := ref(1)
		r.space(o, 0, 64*mib, false, true)
		_, err := r.Release(Request{Object: o}, span.Set{span.Of(0, 64*mib)})
		must(t, err)
		r.wantAbout("taken", r.taken(o, "")+r.taken(o, format.SumsSuffix), blockSize)
	})
}

func TestAFailedReservationKeepsNothing(t *testing.T) {
	r, o, data := onMemory(t, 1, 8), ref(1), noise(1, blockSize)
	r.write(o, 4*mib, data)
	r.space(o, 0, mib, false, true)
	r.memory.FillIn(0)
	if _, err := r.Space(Request{Object: o}, 0, 8*mib, false, true); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("reserving on a full disk: %v", err)
	}
	r.wantReserved(o, span.Of(0, mib))
	r.want(o, 4*mib, data)
}

func TestTheLargestObject(t *testing.T) {
	if *dirFlag == "" {
		t.Skip("TestOnEachFilesystem runs it on filesystems whose limit is known")
	}
	r, o, data := onDisk(t, 8), ref(1), noise(1, 100)
	r.space(o, wire.MaxObjectSize-mib, mib, false, true)
	r.write(o, wire.MaxObjectSize-100, data)
	r.reopen()
	r.want(o, wire.MaxObjectSize-100, data)
	r.wantReserved(o, span.Of(wire.MaxObjectSize-mib, wire.MaxObjectSize-blockSize))
}
