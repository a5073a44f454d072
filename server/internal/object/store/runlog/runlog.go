// Package runlog records which runs of an I/O server may have lost their unsynced writes. A
// run is one life of the server's process. Package format describes the file.
package runlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"slices"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/store/watchdog"
)

// FileName is the name of the record in the data folder.
const FileName = "runs"

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

const (
	magic        = "pfsR"
	recordSize   = 16
	maxBootID    = 255
	maxMountID   = 127
	failedOffset = 288
	mountOffset  = 296
)

// A PageCache names the page cache that a run's unsynced writes are in.
type PageCache struct{ Boot, Mount string }

// continues reports whether the cache is still that of an earlier run. Where either
// mount is unknown, the boot id alone decides.
func (l PageCache) continues(last PageCache) bool {
	return l.Boot == last.Boot && (l.Mount == last.Mount || l.Mount == "" || last.Mount == "")
}

// A Log is the runs file. Its fields don't change once the run has begun, so it needs no lock.
// The file always says that the current run has not ended, until it really has.
type Log struct {
	file    disk.File
	current uint64
	// cut lists, in order, the runs whose unsynced writes may be gone. If the file has
	// been rebuilt, it starts with 0 and the number from which runs are counted since.
	cut []uint64
	// failed is the latest run that ended in a failure of the disk, or 0.
	failed uint64
	// lost is what was wrong with the file, if this run has rebuilt it.
	lost error
}

var errDamaged = fmt.Errorf("the file %q is damaged", FileName)

// Begin works out how the last run ended, and durably records a new one. It rebuilds
// a file that is lost.
func Begin(d disk.Disk, now PageCache) (*Log, error) {
	if now.Boot == "" || len(now.Boot) > maxBootID || len(now.Mount) > maxMountID {
		return nil, fmt.Errorf("%q and %q are not a boot id and a mount id", now.Boot, now.Mount)
	}
	var lost error
	r, last, clean, err := open(d)
	if missing := errors.Is(err, fs.ErrNotExist); missing || errors.Is(err, errDamaged) || watchdog.IsFault(err) {
		fresh := &Log{}
		if groups, listErr := d.List(format.ObjectsDir); !missing || listErr != nil || len(groups) > 0 {
			// A random number is far from those of all earlier runs, and needs no clock.
			base := 1<<32 + rand.Uint64N(1<<52)
			fresh, lost = &Log{current: base, cut: []uint64{0, base}}, err
		}
		if err = fresh.create(d); err == nil {
			r, last, clean, err = open(d)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := r.begin(d, last, now, clean); err != nil {
		return nil, errors.Join(err, r.file.Close())
	}
	r.lost = lost
	return r, nil
}

func (r *Log) create(d disk.Disk) error {
	b := r.encode(PageCache{}, true)
	for _, run := range r.cut {
		b = append(b, record(run)...)
	}
	if r.rebuilt() {
		// The last process may have left writes that are not durable yet.
		if err := d.SyncAll(); err != nil {
			return err
		}
	}
	// The zeros keep room for records on a disk that fills up.
	return d.Replace(FileName, append(b, make([]byte, format.BlockSize-len(b))...))
}

func open(d disk.Disk) (r *Log, last PageCache, clean bool, err error) {
	r = &Log{}
	if r.file, err = d.Open(FileName); err != nil {
		return nil, PageCache{}, false, err
	}
	if last, clean, err = r.read(); err != nil {
		return nil, PageCache{}, false, errors.Join(err, r.file.Close())
	}
	return r, last, clean, nil
}

func (r *Log) begin(d disk.Disk, last, now PageCache, clean bool) (err error) {
	switch {
	case clean:
	case now.continues(last):
		// Only the process died. Once its writes are durable, no later power
		// cut concerns them.
		err = d.SyncAll()
	default:
		if last.Boot == "" {
			r.failed = r.current
		}
		err = r.file.WriteSync(record(r.current), r.nextRecord())
		r.cut = append(r.cut, r.current)
	}
	if err != nil {
		return err
	}
	r.current++
	return r.write(now, false)
}

func (r *Log) read() (last PageCache, clean bool, err error) {
	b := make([]byte, disk.Sector)
	if err := r.file.ReadAt(b, 0); err != nil {
		return PageCache{}, false, err
	}
	if !format.Sealed(b, magic) {
		return PageCache{}, false, errDamaged
	}
	r.current, r.failed = le.Uint64(b[8:]), le.Uint64(b[failedOffset:])
	stored := make([]byte, recordSize)
	for i := range int64(le.Uint64(b[16:])) {
		if err := r.file.ReadAt(stored, disk.Sector+i*recordSize); err != nil {
			return PageCache{}, false, err
		}
		run := le.Uint64(stored)
		if !slices.Equal(stored, record(run)) {
			return PageCache{}, false, errDamaged
		}
		r.cut = append(r.cut, run)
	}
	return PageCache{string(b[26:][:b[25]]), string(b[mountOffset+1:][:min(b[mountOffset], maxMountID)])}, b[24] == 1, nil
}

func record(run uint64) []byte {
	b := le.AppendUint64(nil, run)
	return le.AppendUint64(b, uint64(crc32.Checksum(b, castagnoli)))
}

func (r *Log) encode(l PageCache, clean bool) []byte {
	b := make([]byte, format.SealSize, disk.Sector)
	b = le.AppendUint64(b, r.current)
	b = le.AppendUint64(b, uint64(len(r.cut)))
	b = append(append(b, format.Flag(clean), byte(len(l.Boot))), l.Boot...)
	b = le.AppendUint64(b[:failedOffset], r.failed)
	b = append(append(b, byte(len(l.Mount))), l.Mount...)
	return format.Seal(b[:disk.Sector], magic)
}

func (r *Log) write(l PageCache, clean bool) error {
	return r.file.WriteSync(r.encode(l, clean), 0)
}

// EndClean records that every write of this run is durable.
func (r *Log) EndClean() error { return r.write(PageCache{}, true) }

// EndFailed makes the next run treat this one as ended by a power cut: after a
// failed sync the kernel may drop writes while it still shows them to readers.
func (r *Log) EndFailed() error { return r.write(PageCache{}, false) }

func (r *Log) nextRecord() int64 { return disk.Sector + int64(len(r.cut))*recordSize }

// Probe tests the disk with a read, and a durable write to a part of the file that is unused.
func (r *Log) Probe() error {
	b := make([]byte, recordSize)
	if err := r.file.ReadAt(b, r.nextRecord()); err != nil {
		return err
	}
	return r.file.WriteSync(b, r.nextRecord())
}

func (r *Log) rebuilt() bool { return len(r.cut) > 1 && r.cut[0] == 0 }

// forgotten reports whether a run came before the file was rebuilt, and so counts as cut.
func (r *Log) forgotten(run uint64) bool { return r.rebuilt() && (run <= r.cut[1] || run > r.current) }

// Restarts changes with each power cut, and when the file is rebuilt.
func (r *Log) Restarts() uint64 {
	if r.rebuilt() {
		return r.cut[1] + uint64(len(r.cut))
	}
	return uint64(len(r.cut))
}

// WasCut reports whether a run ended in a power cut, or in something that loses as much.
func (r *Log) WasCut(run uint64) bool {
	_, found := slices.BinarySearch(r.cut, run)
	return found || r.forgotten(run)
}

// CutSince reports whether the power failed during that run or a later one.
func (r *Log) CutSince(run uint64) bool {
	return len(r.cut) > 0 && r.cut[len(r.cut)-1] >= run || r.forgotten(run)
}

// Current returns the number of this run.
func (r *Log) Current() uint64 { return r.current }

// FailedSince reports whether that run or a later one ended in a failure of the disk.
func (r *Log) FailedSince(run uint64) bool { return run <= r.failed }

// Lost returns why this run had to rebuild the file, or nil.
func (r *Log) Lost() error { return r.lost }

// Close releases the file, and records nothing.
func (r *Log) Close() error { return r.file.Close() }
