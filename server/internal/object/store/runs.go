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
)

// runs is the runs file. Its fields don't change once the run has begun.
type runs struct {
	file    disk.File
	current uint64
	// cut lists, in order, the runs whose unsynced writes may be gone.
	cut []uint64
}

// beginRun works out how the last run ended, and durably records a new one.
func beginRun(d disk.Disk, boot string) (*runs, error) {
	if boot == "" || len(boot) > maxBootID {
		return nil, fmt.Errorf("%q is not a boot id", boot)
	}
	file, err := d.Open(runsName)
	if errors.Is(err, fs.ErrNotExist) {
		// The zeros keep room for records on a disk that fills up.
		first := append((&runs{}).encode("", true), make([]byte, blockSize-disk.Sector)...)
		if err := d.Replace(runsName, first); err != nil {
			return nil, err
		}
		file, err = d.Open(runsName)
	}
	if err != nil {
		return nil, err
	}
	r := &runs{file: file}
	if err := r.begin(d, boot); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return r, nil
}

func (r *runs) begin(d disk.Disk, boot string) error {
	lastBoot, clean, err := r.read()
	switch {
	case err != nil || clean:
	case lastBoot == boot:
		// Only the process died. Once its writes are durable, no later power
		// cut concerns them.
		err = d.SyncAll()
	default:
		err = r.file.WriteSync(runRecord(r.current), disk.Sector+int64(len(r.cut))*runRecordSize)
		r.cut = append(r.cut, r.current)
	}
	if err != nil {
		return err
	}
	r.current++
	return r.write(boot, false)
}

func (r *runs) read() (boot string, clean bool, err error) {
	damaged := fmt.Errorf("the file %q is damaged: restore it, or replace this server with an empty folder", runsName)
	b := make([]byte, disk.Sector)
	if err := r.file.ReadAt(b, 0); err != nil {
		return "", false, err
	}
	if !sealed(b, runsMagic) {
		return "", false, damaged
	}
	r.current = le.Uint64(b[8:])
	record := make([]byte, runRecordSize)
	for i := range int64(le.Uint64(b[16:])) {
		if err := r.file.ReadAt(record, disk.Sector+i*runRecordSize); err != nil {
			return "", false, err
		}
		run := le.Uint64(record)
		if !slices.Equal(record, runRecord(run)) {
			return "", false, damaged
		}
		r.cut = append(r.cut, run)
	}
	return string(b[26:][:b[25]]), b[24] == 1, nil
}

func runRecord(run uint64) []byte {
	b := le.AppendUint64(nil, run)
	return le.AppendUint64(b, uint64(crc32.Checksum(b, castagnoli)))
}

func (r *runs) encode(boot string, clean bool) []byte {
	b := make([]byte, sealSize, disk.Sector)
	b = le.AppendUint64(b, r.current)
	b = le.AppendUint64(b, r.restarts())
	b = append(append(b, flag(clean), byte(len(boot))), boot...)
	return seal(b[:disk.Sector], runsMagic)
}

func (r *runs) write(boot string, clean bool) error {
	return r.file.WriteSync(r.encode(boot, clean), 0)
}

// endClean records that every write of this run is durable.
func (r *runs) endClean() error { return r.write("", true) }

// endFailed makes the next run treat this one as ended by a power cut: after a
// failed sync the kernel may drop writes while it still shows them to readers.
func (r *runs) endFailed() error { return r.write("", false) }

func (r *runs) restarts() uint64 { return uint64(len(r.cut)) }

func (r *runs) wasCut(run uint64) bool {
	_, found := slices.BinarySearch(r.cut, run)
	return found
}

// cutSince reports whether the power failed during that run or a later one.
func (r *runs) cutSince(run uint64) bool { return len(r.cut) > 0 && r.cut[len(r.cut)-1] >= run }
