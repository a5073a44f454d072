// Package blocksum has the checksum that each block of an object carries.
package blocksum

import (
	"bytes"
	"hash/crc32"
)

const (
	// Size is the size of a block.
	Size = 4 << 10
	// Hole is the sum of a block that holds no data.
	Hole = 0
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	zeros      [Size]byte
)

// Of returns the sum of a written block, given without the zeros that pad it.
func Of(block []byte) uint32 {
	sum := crc32.Checksum(block, castagnoli)
	if len(block) < Size {
		sum = crc32.Update(sum, castagnoli, zeros[len(block):])
	}
	return max(sum, Hole+1)
}

// Matches reports whether a block has the sum.
func Matches(block []byte, sum uint32) bool {
	if sum == Hole {
		return IsZero(block)
	}
	return Of(block) == sum
}

// IsZero takes at most a block.
func IsZero(b []byte) bool { return bytes.Equal(b, zeros[:len(b)]) }

// MatchAll reports whether the pieces, joined, are blocks with these sums. The last
// block may be short.
func MatchAll(pieces [][]byte, sums []uint32) bool {
	var joined []byte // a block that lies in several pieces
	next := func(block []byte) bool {
		if len(sums) == 0 || !Matches(block, sums[0]) {
			return false
		}
		sums = sums[1:]
		return true
	}
	for _, p := range pieces {
		for len(p) > 0 {
			block := p[:min(len(p), Size-len(joined))]
			if p = p[len(block):]; len(block) < Size {
				if joined = append(joined, block...); len(joined) < Size {
					continue
				}
				block, joined = joined, joined[:0]
			}
			if !next(block) {
				return false
			}
		}
	}
	return (len(joined) == 0 || next(joined)) && len(sums) == 0
}

// Fingerprint stands for the block at an offset of an object, and is 0 for a hole. The sum of the
// fingerprints of an object's blocks, in any order, tells whether two objects are the same.
func Fingerprint(off int64, sum uint32) uint64 {
	if sum == Hole {
		return 0
	}
	// Without the mixing, blocks that had changed places would add up to the same.
	x := uint64(off/Size)<<32 | uint64(sum)
	for range 2 {
		x = (x ^ x>>32) * 0x9e3779b97f4a7c15
	}
	return x ^ x>>32
}
