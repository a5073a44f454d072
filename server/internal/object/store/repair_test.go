package store

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/syncer"
	"github.com/pfs/pfs/server/internal/object/store/volume"
)

// hooked is a disk whose reads, writes and listings a test can fail, hold up or count.
type hooked struct {
	disk.Disk
	read  func(name string, off int64) error
	write func()
	lists atomic.Int32
	// maxSize is the largest file, unless it is 0.
	maxSize int64
}

type hookedFile struct {
	disk.File
	disk *hooked
	name string
}

func (r *rig) hook() *hooked {
	d := &hooked{Disk: r.disk, read: func(string, int64) error { return nil }, write: func() {}}
	r.disk = d
	r.reopen()
	return d
}

func (d *hooked) Open(name string) (disk.File, error) {
	f, err := d.Disk.Open(name)
	return hookedFile{f, d, name}, err
}

func (d *hooked) List(name string) ([]string, error) {
	d.lists.Add(1)
	return d.Disk.List(name)
}

func (f hookedFile) ReadAt(p []byte, off int64) error {
	if err := f.disk.read(f.name, off); err != nil {
		return err
	}
	return f.File.ReadAt(p, off)
}

func (f hookedFile) Truncate(size int64) error {
	if f.disk.maxSize > 0 && size > f.disk.maxSize {
		return syscall.EFBIG
	}
	return f.File.Truncate(size)
}

func (f hookedFile) WriteAt(p []byte, off int64) error {
	f.disk.write()
	return f.File.WriteAt(p, off)
}

func TestAnUnreadableSumsFileAffectsOnlyItsObject(t *testing.T) {
	for _, from := range []int64{0, disk.Sector} {
		r, data := onMemory(t, 1, 8), noise(1, 9000)
		bad, good := ref(wire.TaggedName(5, 41)), ref(3)
		r.write(bad, 0, data)
		r.write(good, 0, data)
		r.hook().read = func(name string, off int64) error {
			if name == format.KeyOf(bad).File()+format.SumsSuffix && off >= from {
				return syscall.EIO
			}
			return nil
		}
		for range 2 * volume.MaxUnreadable {
			r.wantEIO(bad, 0, 10)
			if _, err := r.Write(Request{Object: bad}, at(5, 10), data[:10]); !errors.Is(err, syscall.EIO) {
				t.Fatalf("writing: %v", err)
			}
		}
		if d := r.digest(bad); !strings.Contains(d.Unknown, "inode 41 ") {
			t.Fatalf("the digest is %v", d)
		}
		r.wantInspect(bad, 0, 0)
		r.write(good, 0, data)
		r.syncer.SyncDirty()
		must(t, r.Quarantine().Add(bad))
		r.want(good, 0, data)
	}
}

func TestManyUnreadableObjectsStopTheStore(t *testing.T) {
	r := onMemory(t, 1, 8)
	for ino := range uint64(volume.MaxUnreadable) {
		r.write(ref(ino), 0, []byte{1})
	}
	r.hook().read = func(string, int64) error { return syscall.EIO }
	for ino := range uint64(volume.MaxUnreadable) {
		must(t, r.Err())
		r.wantEIO(ref(ino), 0, 1)
	}
	if _, err := r.Digest(ref(1), 0, false); wire.CodeOf(err) != wire.CodeUnavailable {
		t.Fatalf("a digest on a bad disk: %v", err)
	}
}

func TestInspect(t *testing.T) {
	r, o := onMemory(t, 1, 8), ref(1)
	r.wantInspect(o, 0, -1)
	r.write(o, pageSize, noise(1, 9000))
	o.End = pageSize + 9001
	r.wantInspect(o, -1, pageSize+9000)
	r.flip(format.KeyOf(o).File(), pageSize+5000)
	r.wantInspect(o, 0, pageSize+9000)
	r.wantInspect(o, pageSize+1, pageSize+blockSize)
	must(t, r.Shape(o, o.End, span.Set{span.Of(70, 80)}.Wire()))
	r.wantInspect(o, pageSize, 70)
	truncate(o, 70)
	r.wantInspect(o, 0, -1)
}

func TestRepairingTakesNoSyncPerWrite(t *testing.T) {
	const blocks = 20
	data := slices.Concat(noise(1, (blocks-1)*blockSize), make([]byte, blockSize))
	for seed := range uint64(60) {
		synctest.Test(t, func(t *testing.T) {
			r, o := onMemory(t, seed, 8), ref(1)
			must(t, r.Shape(o, blocks*blockSize, span.Set{span.Of(0, blocks*blockSize)}.Wire()))
			o.End = blocks * blockSize
			repair := Request{Object: o, Repairing: true}
			syncs := r.syncsOf(func() {
				for off := int64(0); off < (blocks-1)*blockSize; off += blockSize {
					_, err := r.Write(repair, at(off, blockSize), data[off:][:blockSize])
					must(t, err)
				}
				_, err := r.Space(repair, (blocks-1)*blockSize, blockSize, true, false)
				must(t, err)
			})
			if r.want(o, 0, data); syncs > 0 || r.Damages() > 0 {
				t.Fatalf("%d syncs, %d damages", syncs, r.Damages())
			}
			r.memory.DieIn(int(seed % 15))
			synced := r.Sync(o) == nil
			r.powerCut(0.7)
			for off := int64(0); off < blocks*blockSize; off += blockSize {
				if _, err := r.read(o, off, blockSize); synced || !errors.Is(err, syscall.EIO) {
					r.want(o, off, data[off:][:blockSize])
				}
			}
		})
	}
}

func TestOtherChangesOvertakeARepair(t *testing.T) {
	r, o, data := onMemory(t, 1, 8), ref(1), noise(1, 300)
	repair := func() {
		must(t, r.Shape(o, 300, span.Set{span.Of(0, 300)}.Wire()))
		_, err := r.Write(Request{Object: o, Repairing: true}, at(0, 300), data)
		must(t, err)
	}
	repair()
	r.write(o, 0, data[:10])
	r.kill()
	r.want(o, 0, data[:10])

	repair()
	must(t, r.Shape(o, 300, span.Set{span.Of(100, 200)}.Wire()))
	r.reopen()
	r.want(o, 0, data[:100])
	r.wantEIO(o, 150, 1)

	repair()
	truncate(o, 50)
	r.write(o, 290, data[:10])
	r.kill()
	r.want(o, 50, make([]byte, 240))
}

func TestListingPageByPage(t *testing.T) {
	r, random := onMemory(t, 1, 1000), rand.New(rand.NewPCG(1, 1))
	d := r.hook()
	r.lister.Ahead = 100
	var model []format.Name
	change := func() {
		o := ref(2 + 2*random.Uint64N(900))
		i, found := slices.BinarySearchFunc(model, format.KeyOf(o).Name(), format.Name.Compare)
		if found {
			must(t, r.Delete([]*wire.Object{o})[0])
			model = slices.Delete(model, i, i+1)
		} else {
			r.write(o, 0, []byte{1})
			model = slices.Insert(model, i, format.KeyOf(o).Name())
		}
	}
	for range 500 {
		change()
	}
	d.lists.Store(0)
	for after := (format.Name{}); ; {
		page, err := r.ListAfter(1, after, 7)
		rest := slices.DeleteFunc(slices.Clone(model), func(n format.Name) bool { return n.Compare(after) <= 0 })
		if want := rest[:min(7, len(rest))]; err != nil || !slices.Equal(page, want) {
			t.Fatalf("after %v came %v, error %v, want %v", after, page, err, want)
		}
		if len(page) < 7 {
			break
		}
		after = page[6]
		change()
		change()
	}
	if scans := int(d.lists.Load()); scans > len(model)/100+2 {
		t.Fatalf("%d scans for %d objects", scans, len(model))
	}
}

func TestChangesAndSyncedAt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, o := onMemory(t, 1, 8), ref(1)
		for i, change := range []func(){
			func() { r.write(o, 0, noise(1, 9000)) },
			func() { r.space(o, 0, 10, true, false) },
			func() { truncate(o, 100); must(t, r.Advance([]*wire.Object{o})[0]) },
			func() { must(t, r.Quarantine().Add(o)) },
			func() { must(t, r.Shape(o, 10, nil)) },
			func() { must(t, r.Delete([]*wire.Object{o})[0]) },
		} {
			before := r.Changes()
			if change(); r.Changes() == before {
				t.Errorf("change %d was not counted", i)
			}
		}
		for _, data := range [][]byte{nil, noise(1, 10)} {
			time.Sleep(time.Second)
			r.write(o, 0, data)
			written, changes := time.Now(), r.Changes()
			if !r.SyncedAt().Before(written) {
				t.Fatal("a write counts as synced at once")
			}
			time.Sleep(syncer.Interval)
			if !r.SyncedAt().After(written) || len(data) > 0 && r.Changes() == changes {
				t.Fatalf("synced at %v, written at %v, and the sync counts as %d changes", r.SyncedAt(), written, r.Changes()-changes)
			}
			changes = r.Changes()
			if time.Sleep(3 * syncer.Interval); r.Changes() != changes {
				t.Fatalf("%d changes while idle", r.Changes()-changes)
			}
			r.powerCut(0)
			r.want(o, 0, data)
		}
	})
}

func TestStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, o := onMemory(t, 1, 8), ref(1)
		r.write(o, 0, []byte{1})
		d, thaw := r.hook(), make(chan struct{})
		d.write = func() { <-thaw }
		want := func(stalled time.Duration) {
			t.Helper()
			if time.Sleep(time.Second); r.Stalled() != stalled {
				t.Errorf("stalled for %v, want %v", r.Stalled(), stalled)
			}
		}
		want(0)
		go r.write(o, 0, []byte{2})
		want(time.Second)
		want(2 * time.Second)
		close(thaw)
		want(0)
	})
}

func TestAnUncheckedReadReachesTheDescriptor(t *testing.T) {
	r, o := onDisk(t, 8), ref(1)
	r.write(o, 0, noise(1, blockSize))
	read, _, err := r.ReadUnchecked(Request{Object: o}, at(0, blockSize))
	if err != nil || read == nil {
		t.Fatalf("read %v, error %v", read, err)
	}
	read.Release()
}

func TestBytesMarkedForAGrowthThatDidNotLastAreAHole(t *testing.T) {
	shrunk := 0
	for seed := range uint64(10) {
		r, o, data := onMemory(t, seed, 8), ref(1), noise(1, blockSize)
		r.write(o, 0, data)
		must(t, r.Shape(o, blockSize, span.Set{span.Of(0, 1)}.Wire())) // so that the header need not be synced again
		r.reopen()
		must(t, r.Shape(o, 3*blockSize, span.Set{span.Of(blockSize, 3*blockSize)}.Wire()))
		if r.powerCut(0); r.digest(o).Length > blockSize {
			continue
		}
		shrunk++
		o.End = blockSize
		r.write(o, 3*blockSize, data)
		r.reopen()
		r.want(o, blockSize, make([]byte, 2*blockSize))
	}
	if shrunk == 0 {
		t.Error("no power cut undid the growth")
	}
}
