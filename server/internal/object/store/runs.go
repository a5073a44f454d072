package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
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
	// cut lists, in order, the runs whose unsynced writes may be gone.
	cut []uint64
	// failed is the latest run that ended in a failure of the disk, or 0.
	failed uint64
}

// beginRun works out how the last run ended, and durably records a new one.
func beginRun(d disk.Disk, now life) (*runs, error) {
	if now.boot == "" || len(now.boot) > maxBootID || len(now.mount) > maxMountID {
		return nil, fmt.Errorf("%q and %q are not a boot id and a mount id", now.boot, now.mount)
	}
	file, err := d.Open(runsName)
	if errors.Is(err, fs.ErrNotExist) {
		// The zeros keep room for records on a disk that fills up.
		first := append((&runs{}).encode(life{}, true), make([]byte, blockSize-disk.Sector)...)
		if err := d.Replace(runsName, first); err != nil {
			return nil, err
		}
		file, err = d.Open(runsName)
	}
	if err != nil {
		return nil, err
	}
	r := &runs{file: file}
	if err := r.begin(d, now); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return r, nil
}

func (r *runs) begin(d disk.Disk, now life) error {
	last, clean, err := r.read()
	switch {
	case err != nil || clean:
	case now.continues(last):
		// Only the process died. Once its writes are durable, no later power
		// cut concerns them.
		err = d.SyncAll()
	default:
		if last.boot == "" {
			r.failed = r.current
		}
		err = r.file.WriteSync(runRecord(r.current), disk.Sector+int64(len(r.cut))*runRecordSize)
		r.cut = append(r.cut, r.current)
	}
	if err != nil {
		return err
	}
	r.current++
	return r.write(now, false)
}

func (r *runs) read() (last life, clean bool, err error) {
	damaged := fmt.Errorf("the file %q is damaged: restore it, or replace this server with an empty folder", runsName)
	b := make([]byte, disk.Sector)
	if err := r.file.ReadAt(b, 0); err != nil {
		return life{}, false, err
	}
	if !sealed(b, runsMagic) {
		return life{}, false, damaged
	}
	r.current, r.failed = le.Uint64(b[8:]), le.Uint64(b[failedOffset:])
	record := make([]byte, runRecordSize)
	for i := range int64(le.Uint64(b[16:])) {
		if err := r.file.ReadAt(record, disk.Sector+i*runRecordSize); err != nil {
			return life{}, false, err
		}
		run := le.Uint64(record)
		if !slices.Equal(record, runRecord(run)) {
			return life{}, false, damaged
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
	b = le.AppendUint64(b, r.restarts())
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

func (r *runs) restarts() uint64 { return uint64(len(r.cut)) }

func (r *runs) wasCut(run uint64) bool {
	_, found := slices.BinarySearch(r.cut, run)
	return found
}

// cutSince reports whether the power failed during that run or a later one.
func (r *runs) cutSince(run uint64) bool { return len(r.cut) > 0 && r.cut[len(r.cut)-1] >= run }
