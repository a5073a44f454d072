package backup

import (
	"encoding/binary"
	"hash/crc32"
)

const (
	logMagic      = "pfs-log"
	logFormat     = 1
	logHeaderSize = len(logMagic) + 2 + 8 + positionSize + sumSize

	recordMagic      = "\xc5rec"
	recordHeaderSize = len(recordMagic) + 4 + 2*positionSize + 8 + sumSize

	sumSize = 4
)

// LogHeader returns the first bytes of a log.
func LogHeader(id uint64, start Position) []byte {
	return seal(start.append(order.AppendUint64(order.AppendUint16([]byte(logMagic), logFormat), id)), 0)
}

// seal appends the checksum of b[from:].
func seal(b []byte, from int) []byte {
	return order.AppendUint32(b, crc32.Checksum(b[from:], castagnoli))
}

// sealed reports whether b ends in the checksum of the rest.
func sealed(b []byte) bool {
	end := len(b) - sumSize
	return crc32.Checksum(b[:end], castagnoli) == order.Uint32(b[end:])
}

// A Span is what a record of a log says of itself.
type Span struct {
	From, To Position
	// Synced is the number of a position up to which the log is known to be durable.
	Synced uint64
}

// Record encodes changes, which must have no key twice. A nil value deletes its key. It goes
// through them twice.
func (s Span) Record(changes func(yield func(key string, value []byte) bool)) []byte {
	// A record of megabytes that grew step by step would be copied several times.
	size := recordHeaderSize + sumSize
	for key, value := range changes {
		size += 2*binary.MaxVarintLen32 + len(key) + len(value)
	}
	b := make([]byte, recordHeaderSize, size)
	for key, value := range changes {
		b = binary.AppendUvarint(b, uint64(len(key)))
		if value == nil {
			b = append(b, 0)
		} else {
			b = binary.AppendUvarint(b, uint64(len(value))+1)
		}
		b = append(append(b, key...), value...)
	}
	header := order.AppendUint32([]byte(recordMagic), uint32(len(b)-recordHeaderSize))
	copy(b, seal(order.AppendUint64(s.To.append(s.From.append(header)), s.Synced), 0))
	return seal(b, recordHeaderSize)
}

// parseSpan decodes the header of a record, and returns the length of its changes.
func parseSpan(header []byte) (s Span, length int64, ok bool) {
	if string(header[:len(recordMagic)]) != recordMagic || !sealed(header) {
		return s, 0, false
	}
	b := header[len(recordMagic):]
	s = Span{From: positionAt(b[4:]), To: positionAt(b[4+positionSize:]), Synced: order.Uint64(b[4+2*positionSize:])}
	return s, int64(order.Uint32(b)), true
}

// An extent is where a log has a value. A key that was deleted has the zero extent.
type extent struct {
	offset int64
	length uint32
	sum    uint32
}

// parseChanges visits the changes of a record, which lie at an offset of their log.
func parseChanges(changes []byte, offset int64, visit func(key []byte, value extent)) (ok bool) {
	for at := 0; at < len(changes); {
		var lengths [2]int
		for i := range lengths {
			length, n := binary.Uvarint(changes[at:])
			if n <= 0 || length > maxRecord {
				return false
			}
			lengths[i], at = int(length), at+n
		}
		keyEnd := at + lengths[0]
		end := keyEnd + max(lengths[1]-1, 0)
		if end > len(changes) {
			return false
		}
		var value extent
		if lengths[1] > 0 {
			value = extent{offset + int64(keyEnd), uint32(end - keyEnd), crc32.Checksum(changes[keyEnd:end], castagnoli)}
		}
		visit(changes[at:keyEnd], value)
		at = end
	}
	return true
}
