// Package backup writes and reads a copy of the metadata: the keys and values of
// the store, whatever kind of store that is.
//
// # Format
//
// Numbers are little-endian. A backup starts with:
//
//	"pfs-backup"
//	uint16 the format, which is 1
//
// Records follow in the order of their keys, and one with an empty key ends the file:
//
//	uint32 length of the key
//	uint32 length of the value
//	the key, then the value
//	uint32 CRC32C of all the file so far, without these checksums
//
// So a record is checked before it is used, and none can be dropped or moved unseen.
package backup

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

const (
	magic  = "pfs-backup"
	format = 1
	// maxRecord is well above the largest record of the store.
	maxRecord = 16 << 20
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	order      = binary.LittleEndian

	errTruncated = errors.New("the backup is cut short")
	errDamaged   = errors.New("the backup is damaged")
)

// A Scan visits records in order, until visit returns false.
type Scan func(visit func(key string, value []byte) bool) error

// Write writes a backup of the records. No key may be empty.
func Write(w io.Writer, scan Scan) (failure error) {
	record, sum := order.AppendUint16([]byte(magic), format), uint32(0)
	write := func(key string, value []byte) bool {
		record = order.AppendUint32(order.AppendUint32(record, uint32(len(key))), uint32(len(value)))
		record = append(append(record, key...), value...)
		sum = crc32.Update(sum, castagnoli, record)
		_, failure = w.Write(order.AppendUint32(record, sum))
		record = record[:0]
		return failure == nil
	}
	if err := scan(write); err != nil {
		return err
	}
	if failure == nil {
		write("", nil)
	}
	return failure
}

// Read visits the records of a backup. A value is valid only during its visit.
// That the backup was whole is known only when Read returns nil.
func Read(from io.Reader, visit func(key string, value []byte) error) error {
	r := &reader{from: bufio.NewReaderSize(from, 1<<20)}
	if err := r.header(); err != nil {
		return err
	}
	for {
		key, value, err := r.record()
		if err != nil {
			return err
		}
		if key == "" {
			return r.end()
		}
		if err := visit(key, value); err != nil {
			return err
		}
	}
}

type reader struct {
	from *bufio.Reader
	sum  uint32
	buf  []byte
}

// take returns the next n bytes, which are valid until the next call.
func (r *reader) take(n int) ([]byte, error) {
	r.buf = slices.Grow(r.buf[:0], n)[:n]
	_, err := io.ReadFull(r.from, r.buf)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errTruncated
	}
	return r.buf, err
}

func (r *reader) header() error {
	header, err := r.take(len(magic) + 2)
	switch {
	case errors.Is(err, errTruncated), err == nil && string(header[:len(magic)]) != magic:
		return errors.New("this is not a file that pfs backup wrote")
	case err != nil:
		return err
	}
	if found := order.Uint16(header[len(magic):]); found != format {
		return fmt.Errorf("the backup has format %d, and this program knows only format %d", found, format)
	}
	r.sum = crc32.Checksum(header, castagnoli)
	return nil
}

func (r *reader) record() (key string, value []byte, err error) {
	lengths, err := r.take(8)
	if err != nil {
		return "", nil, err
	}
	r.sum = crc32.Update(r.sum, castagnoli, lengths)
	keyEnd := int64(order.Uint32(lengths))
	end := keyEnd + int64(order.Uint32(lengths[4:]))
	if end > maxRecord {
		return "", nil, errDamaged
	}
	body, err := r.take(int(end) + 4)
	if err != nil {
		return "", nil, err
	}
	if r.sum = crc32.Update(r.sum, castagnoli, body[:end]); r.sum != order.Uint32(body[end:]) {
		return "", nil, errDamaged
	}
	return string(body[:keyEnd]), body[keyEnd:end], nil
}

func (r *reader) end() error {
	_, err := r.from.ReadByte()
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case err == nil:
		return errDamaged
	}
	return err
}
