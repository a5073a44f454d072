package backup

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
)

const (
	magic = "pfs-backup"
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

// Write writes a backup of the records of a cluster of that format, where 0 means 1.
// No key may be empty.
func Write(w io.Writer, format uint32, scan Scan) (failure error) {
	record, sum := order.AppendUint16([]byte(magic), uint16(max(format, 1))), uint32(0)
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

// ReadHead reads no more of a backup than it takes to tell whose it is, and how new.
func ReadHead(from io.Reader) (*wire.BackupHead, error) {
	r := &reader{from: bufio.NewReader(from)}
	if err := r.header(); err != nil {
		return nil, err
	}
	for {
		key, value, err := r.record()
		switch {
		case err != nil:
			return nil, err
		case string(key) == tables.Super.Key():
			return decodeHead(value)
		case len(key) == 0:
			return decodeHead(nil)
		}
	}
}

func decodeHead(super []byte) (*wire.BackupHead, error) {
	head := new(wire.BackupHead)
	if proto.Unmarshal(super, head) != nil || head.Cluster == "" {
		return nil, errors.New("the backup names no cluster")
	}
	return head, checkFormat(head.Format)
}

type reader struct {
	from *bufio.Reader
	place
	buf []byte
}

// A place is the start of a record, with all that it takes to read on from there.
type place struct {
	offset int64
	sum    uint32
}

// take returns the next n bytes, which are valid until the next call.
func (r *reader) take(n int) ([]byte, error) {
	r.buf, r.offset = slices.Grow(r.buf[:0], n)[:n], r.offset+int64(n)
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
	r.sum = crc32.Checksum(header, castagnoli)
	return checkFormat(uint32(order.Uint16(header[len(magic):])))
}

func checkFormat(format uint32) error {
	if format > wire.NewestFormat {
		return fmt.Errorf("the backup has format %d, and this program knows only formats up to %d", format, wire.NewestFormat)
	}
	return nil
}

// record returns the next record, which is valid until the next call.
func (r *reader) record() (key, value []byte, err error) {
	lengths, err := r.take(8)
	if err != nil {
		return nil, nil, err
	}
	r.sum = crc32.Update(r.sum, castagnoli, lengths)
	keyEnd := int64(order.Uint32(lengths))
	end := keyEnd + int64(order.Uint32(lengths[4:]))
	if end > maxRecord {
		return nil, nil, errDamaged
	}
	body, err := r.take(int(end) + 4)
	if err != nil {
		return nil, nil, err
	}
	if r.sum = crc32.Update(r.sum, castagnoli, body[:end]); r.sum != order.Uint32(body[end:]) {
		return nil, nil, errDamaged
	}
	return body[:keyEnd], body[keyEnd:end], nil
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
