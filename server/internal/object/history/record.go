package history

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/pfs/pfs/internal/machine/disk"
)

const (
	fileName   = "history"
	magic      = "pfsH"
	recordSize = 41
	secondCopy = 4096
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

type record struct {
	progress, sequence, durable, epoch uint64
	stopped                            bool
}

// encode returns the whole file.
func (r record) encode() []byte {
	b := make([]byte, secondCopy+recordSize)
	copy(b, magic)
	for i, n := range []uint64{r.progress, r.sequence, r.durable, r.epoch} {
		le.PutUint64(b[8+8*i:], n)
	}
	if r.stopped {
		b[40] = 1
	}
	le.PutUint32(b[4:], crc32.Checksum(b[8:recordSize], castagnoli))
	copy(b[secondCopy:], b[:recordSize])
	return b
}

// read returns the later of the file's whole records. It fails only if the disk gives neither.
func read(f disk.File) (latest record, err error) {
	b, readable := make([]byte, recordSize), false
	for _, off := range []int64{0, secondCopy} {
		if err = f.ReadAt(b, off); err != nil {
			continue
		}
		if readable = true; string(b[:4]) == magic && le.Uint32(b[4:]) == crc32.Checksum(b[8:], castagnoli) && le.Uint64(b[8:]) >= latest.progress {
			latest = record{le.Uint64(b[8:]), le.Uint64(b[16:]), le.Uint64(b[24:]), le.Uint64(b[32:]), b[40] == 1}
		}
	}
	if readable {
		return latest, nil
	}
	return latest, err
}
