package store

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/runlog"
	"github.com/pfs/pfs/server/internal/object/store/volume"
)

// badSector is a disk on which one block of one file can't be read until it is written
// whole. A write to a part of it fails too, since the kernel reads the rest first.
type badSector struct {
	disk.Disk
	file  string
	block span.Span
}

type badSectorFile struct {
	disk.File
	disk *badSector
}

func (r *rig) spoil(o *wire.Object, off int64) {
	r.disk = &badSector{r.disk, format.KeyOf(o).File(), span.Of(off, off+blockSize)}
	r.reopen()
}

func (d *badSector) Open(name string) (disk.File, error) {
	f, err := d.Disk.Open(name)
	if err == nil && name == d.file {
		return badSectorFile{f, d}, nil
	}
	return f, err
}

func (f badSectorFile) ReadAt(p []byte, off int64) error {
	if !f.disk.block.Intersect(span.Of(off, off+int64(len(p)))).Empty() {
		return syscall.EIO
	}
	return f.File.ReadAt(p, off)
}

func (f badSectorFile) WriteAt(p []byte, off int64) error {
	if hit := f.disk.block.Intersect(span.Of(off, off+int64(len(p)))); hit == f.disk.block {
		f.disk.block = span.Span{}
	} else if !hit.Empty() {
		return syscall.EIO
	}
	return f.File.WriteAt(p, off)
}

func TestABadSectorCanBeWrittenOver(t *testing.T) {
	const length = 2*blockSize + 100
	data := noise(1, length)
	start := func(t *testing.T, bad int64) (*rig, *wire.Object) {
		r, o := onMemory(t, 1, 8), ref(1)
		r.write(o, 0, data)
		r.spoil(o, bad)
		r.wantEIO(o, bad, 1)
		return r, o
	}
	t.Run("by any write of all that it holds", func(t *testing.T) {
		r, o := start(t, 2*blockSize)
		r.write(o, 2*blockSize, data[2*blockSize:])
		r.reopen()
		r.want(o, 0, data)
		if stored, err := disk.ReadFile(r.disk, format.KeyOf(o).File()); len(stored) != length || err != nil {
			t.Errorf("the data file has %d bytes, with the error %v", len(stored), err)
		}
		r.wantLength(o, length)
	})
	t.Run("in part only by a repair", func(t *testing.T) {
		r, o := start(t, blockSize)
		if _, err := r.Write(Request{Object: o}, at(blockSize, 10), data[blockSize:][:10]); !errors.Is(err, syscall.EIO) {
			t.Fatalf("a client's write to a part of the block: %v", err)
		}
		_, err := r.Write(Request{Object: o, Repairing: true}, at(blockSize, 10), data[blockSize:][:10])
		must(t, err)
		r.want(o, 0, data[:blockSize+10])
		r.wantEIO(o, blockSize+10, 1)
	})
	t.Run("and does not stop a write around it", func(t *testing.T) {
		r, o := start(t, blockSize)
		_, err := r.Write(Request{Object: o}, []*wire.Run{{Offset: 5, Length: 1, Stride: 2 * blockSize, Count: 2}}, []byte{data[5], data[2*blockSize+5]})
		must(t, err)
		r.want(o, 0, data[:blockSize])
		r.wantEIO(o, blockSize, 1)
		r.want(o, 2*blockSize, data[2*blockSize:])
	})
	t.Run("nor a truncation", func(t *testing.T) {
		r, o := start(t, blockSize)
		truncate(o, blockSize+10)
		r.want(o, 0, data[:blockSize])
		r.wantEIO(o, blockSize, 1)
	})
}

func TestBadSectorsDoNotStopAWorkingDisk(t *testing.T) {
	r := onMemory(t, 1, 8)
	for ino := range uint64(3 * volume.MaxUnreadable) {
		r.write(ref(ino), 0, []byte{1})
	}
	r.hook().read = func(name string, _ int64) error {
		if strings.HasSuffix(name, format.SumsSuffix) {
			return syscall.EIO
		}
		return nil
	}
	for ino := range uint64(3 * volume.MaxUnreadable) {
		if d := r.digest(ref(ino)); d.Unknown == "" {
			t.Fatalf("the digest is %v", d)
		}
	}
	must(t, r.Err())
}

func TestEveryErrorOfABadDiskIsDamage(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.EBADMSG, syscall.EUCLEAN, syscall.ENODATA, syscall.EILSEQ, syscall.EREMOTEIO} {
		r, o := onMemory(t, 1, 8), ref(1)
		r.write(o, 0, []byte{1})
		r.hook().read = func(string, int64) error { return errno }
		r.wantEIO(o, 0, 1)
		r.wantInspect(o, 0, 0)
	}
}

func TestAHungReadShowsBesideReadsFromTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, hung, cached, thaw := onMemory(t, 1, 8), ref(1), ref(2), make(chan struct{})
		r.write(hung, 0, []byte{1})
		r.write(cached, 0, []byte{2})
		r.hook().read = func(name string, _ int64) error {
			if name == format.KeyOf(hung).File() {
				<-thaw
			}
			return nil
		}
		watch := func() (stalled time.Duration) {
			for range 10 {
				time.Sleep(time.Second)
				r.want(cached, 0, []byte{2})
				stalled = r.Stalled()
			}
			return stalled
		}
		go r.want(hung, 0, []byte{1})
		if stalled := watch(); stalled < 8*time.Second {
			t.Errorf("stalled for %v", stalled)
		}
		if close(thaw); watch() != 0 {
			t.Error("the disk still counts as stalled")
		}
	})
}

func TestALostRecordOfRunsCountsEveryRunAsCut(t *testing.T) {
	data := noise(1, 3*blockSize)
	for name, harm := range map[string]func(*rig){
		"missing":    func(r *rig) { must(t, r.disk.Remove(runlog.FileName)) },
		"bad header": func(r *rig) { r.flip(runlog.FileName, 9) },
		"bad record": func(r *rig) { r.flip(runlog.FileName, disk.Sector) },
		"bad sector": func(r *rig) {
			failures := 1
			r.disk = &hooked{Disk: r.disk, write: func() {}, read: func(name string, _ int64) error {
				if failures--; failures < 0 {
					return nil
				}
				return syscall.EIO
			}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, idle := onMemory(t, 1, 8), ref(9)
			r.write(idle, 0, data)
			for ino := range uint64(2) {
				r.write(ref(ino), 0, data)
				r.syncer.SyncDirty()
				// Only the record of the power cut explains why this block fails its sum.
				r.write(ref(ino), 0, data[:blockSize])
				r.flip(format.KeyOf(ref(ino)).File(), blockSize)
				r.powerCut(0)
				before := r.Restarts()
				must(t, r.Close())
				harm(r)
				must(t, r.open())
				if r.Restarts() == before {
					t.Error("the metadata server can't tell that writes may be lost")
				}
			}
			r.reopen()
			r.wantGuessed(ref(0), second)
			r.wantGuessed(ref(1), second)
			r.want(idle, 0, data)
			r.write(idle, 0, data)
			if r.kill(); r.digest(idle).Interrupted {
				t.Error("a run after the rebuilding counts as cut")
			}
		})
	}
}
