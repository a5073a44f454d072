package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"slices"

	"github.com/pfs/pfs/internal/disk"
)

const (
	runRecordSize = 16
	maxBootID     = 255
	maxMountID    = 127
	failedOffset  = 288
	mountOffset   = 296
)

// A life names the page cache that a run's unsynced writes are in.
type life struct{ boot, mount string }

// continues reports whether the cache is still that of an earlier run. Where either
// mount is unknown, the boot id alone decides.
func (l life) continues(last life) bool {
	return l.boot == last.boot && (l.mount == last.mount || l.mount == "" || last.mount == "")
}

// runs is the runs file. Its fields don't change once the run has begun.
type runs struct {
	file    disk.File
	current uint64
	// cut lists, in order, the runs whose unsynced writes may be gone. If the file has
	// been rebuilt, it starts with 0 and the number from which runs are counted since.
	cut []uint64
	// failed is the latest run that ended in a failure of the disk, or 0.
	failed uint64
}

var errRunsDamaged = fmt.Errorf("the file %q is damaged", runsName)

// beginRun works out how the last run ended, and durably records a new one. It rebuilds
// a record that is lost, and then returns what was wrong with that too.
func beginRun(d disk.Disk, now life) (r *runs, lost, err error) {
	if now.boot == "" || len(now.boot) > maxBootID || len(now.mount) > maxMountID {
		return nil, nil, fmt.Errorf("%q and %q are not a boot id and a mount id", now.boot, now.mount)
	}
	r, last, clean, err := readRuns(d)
	if missing := errors.Is(err, fs.ErrNotExist); missing || errors.Is(err, errRunsDamaged) || DiskFault(err) {
		fresh := &runs{}
		if groups, listErr := d.List(objectsName); !missing || listErr != nil || len(groups) > 0 {
			// A random number is far from those of all earlier runs, and needs no clock.
			base := 1<<32 + rand.Uint64N(1<<52)
			fresh, lost = &runs{current: base, cut: []uint64{0, base}}, err
		}
		if err = fresh.create(d); err == nil {
			r, last, clean, err = readRuns(d)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	if err := r.begin(d, last, now, clean); err != nil {
		return nil, nil, errors.Join(err, r.file.Close())
	}
	return r, lost, nil
}

func (r *runs) create(d disk.Disk) error {
	b := r.encode(life{}, true)
	for _, run := range r.cut {
		b = append(b, runRecord(run)...)
	}
	if r.rebuilt() {
		// The last process may have left writes that are not durable yet.
		if err := d.SyncAll(); err != nil {
			return err
		}
	}
	// The zeros keep room for records on a disk that fills up.
	return d.Replace(runsName, append(b, make([]byte, blockSize-len(b))...))
}

func readRuns(d disk.Disk) (r *runs, last life, clean bool, err error) {
	r = &runs{}
	if r.file, err = d.Open(runsName); err != nil {
		return nil, life{}, false, err
	}
	if last, clean, err = r.read(); err != nil {
		return nil, life{}, false, errors.Join(err, r.file.Close())
	}
	return r, last, clean, nil
}

func (r *runs) begin(d disk.Disk, last, now life, clean bool) (err error) {
	switch {
	case clean:
	case now.continues(last):
		// Only the process died. Once its writes are durable, no later power
		// cut concerns them.
		err = d.SyncAll()
	default:
		if last.boot == "" {
			r.failed = r.current
		}
		err = r.file.WriteSync(runRecord(r.current), r.nextRecord())
		r.cut = append(r.cut, r.current)
	}
	if err != nil {
		return err
	}
	r.current++
	return r.write(now, false)
}

func (r *runs) read() (last life, clean bool, err error) {
	b := make([]byte, disk.Sector)
	if err := r.file.ReadAt(b, 0); err != nil {
		return life{}, false, err
	}
	if !sealed(b, runsMagic) {
		return life{}, false, errRunsDamaged
	}
	r.current, r.failed = le.Uint64(b[8:]), le.Uint64(b[failedOffset:])
	record := make([]byte, runRecordSize)
	for i := range int64(le.Uint64(b[16:])) {
		if err := r.file.ReadAt(record, disk.Sector+i*runRecordSize); err != nil {
			return life{}, false, err
		}
		run := le.Uint64(record)
		if !slices.Equal(record, runRecord(run)) {
			return life{}, false, errRunsDamaged
		}
		r.cut = append(r.cut, run)
	}
	return life{string(b[26:][:b[25]]), string(b[mountOffset+1:][:min(b[mountOffset], maxMountID)])}, b[24] == 1, nil
}

func runRecord(run uint64) []byte {
	b := le.AppendUint64(nil, run)
	return le.AppendUint64(b, uint64(crc32.Checksum(b, castagnoli)))
}

func (r *runs) encode(l life, clean bool) []byte {
	b := make([]byte, sealSize, disk.Sector)
	b = le.AppendUint64(b, r.current)
	b = le.AppendUint64(b, uint64(len(r.cut)))
	b = append(append(b, flag(clean), byte(len(l.boot))), l.boot...)
	b = le.AppendUint64(b[:failedOffset], r.failed)
	b = append(append(b, byte(len(l.mount))), l.mount...)
	return seal(b[:disk.Sector], runsMagic)
}

func (r *runs) write(l life, clean bool) error {
	return r.file.WriteSync(r.encode(l, clean), 0)
}

// endClean records that every write of this run is durable.
func (r *runs) endClean() error { return r.write(life{}, true) }

// endFailed makes the next run treat this one as ended by a power cut: after a
// failed sync the kernel may drop writes while it still shows them to readers.
func (r *runs) endFailed() error { return r.write(life{}, false) }

func (r *runs) nextRecord() int64 { return disk.Sector + int64(len(r.cut))*runRecordSize }

// probe tests the disk with a read, and a durable write to a part of the file that is unused.
func (r *runs) probe() error {
	b := make([]byte, runRecordSize)
	if err := r.file.ReadAt(b, r.nextRecord()); err != nil {
		return err
	}
	return r.file.WriteSync(b, r.nextRecord())
}

func (r *runs) rebuilt() bool { return len(r.cut) > 1 && r.cut[0] == 0 }

// forgotten reports whether a run came before the file was rebuilt, and so counts as cut.
func (r *runs) forgotten(run uint64) bool { return r.rebuilt() && (run <= r.cut[1] || run > r.current) }

// restarts changes with each power cut, and when the file is rebuilt.
func (r *runs) restarts() uint64 {
	if r.rebuilt() {
		return r.cut[1] + uint64(len(r.cut))
	}
	return uint64(len(r.cut))
}

func (r *runs) wasCut(run uint64) bool {
	_, found := slices.BinarySearch(r.cut, run)
	return found || r.forgotten(run)
}

// cutSince reports whether the power failed during that run or a later one.
func (r *runs) cutSince(run uint64) bool {
	return len(r.cut) > 0 && r.cut[len(r.cut)-1] >= run || r.forgotten(run)
}
