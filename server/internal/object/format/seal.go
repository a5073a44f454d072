package format

import (
	"encoding/binary"
	"hash/crc32"
)

// SealSize is the size of the magic and the checksum with which every record starts.
const SealSize = 8

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Seal starts b with the magic and the checksum of the rest.
func Seal(b []byte, magic string) []byte {
	copy(b, magic)
	le.PutUint32(b[4:], crc32.Checksum(b[SealSize:], castagnoli))
	return b
}

// Sealed reports whether b starts with the magic and the checksum of the rest.
func Sealed(b []byte, magic string) bool {
	return len(b) >= SealSize && string(b[:4]) == magic && le.Uint32(b[4:]) == crc32.Checksum(b[SealSize:], castagnoli)
}

// Flag returns the byte that stores a truth value.
func Flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}
