package format

import (
	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/object/span"
)

const (
	// BlockSize is how much data one checksum covers.
	BlockSize = blocksum.Size
	// Hole is the sum of a block that has never been written.
	Hole = blocksum.Hole
	// EntrySize is the size of a block's two sums.
	EntrySize = 8
	// PageBlocks is how many blocks have their entries read, cached and digested together.
	PageBlocks = 512
	// PageSize is the data of those blocks.
	PageSize = PageBlocks * BlockSize
)

// SumOfZeros is the sum of a block that was written with zeros, and so is no hole.
var SumOfZeros = blocksum.Of(nil)

// EntryOffset returns where the entry of the block at off is in the sums file.
func EntryOffset(off int64) int64 { return disk.Sector + off/BlockSize*EntrySize }

// SumsSize returns the size of a sums file with an entry for each block below length.
func SumsSize(length int64) int64 { return EntryOffset(span.RoundUp(length, BlockSize)) }

// AppendEntry appends the entry of one block.
func AppendEntry(b []byte, sum, previous uint32) []byte {
	return le.AppendUint32(le.AppendUint32(b, sum), previous)
}

// DecodeEntry decodes the entry at the start of b.
func DecodeEntry(b []byte) (sum, previous uint32) { return le.Uint32(b), le.Uint32(b[4:]) }

// IsGuess reports whether an entry's sum was worked out from the disk, and not made by a write.
func IsGuess(sum, previous uint32) bool { return previous == ^sum }

// Settled returns the previous sum of a settled entry.
func Settled(sum uint32, guessed bool) uint32 {
	if guessed {
		return ^sum
	}
	return sum
}

// NextEntry returns the first block from the one at off that may have an entry,
// or an offset past every object.
func NextEntry(sums disk.File, off int64) (int64, error) {
	at, err := sums.NextData(EntryOffset(off))
	return (min(at, SumsSize(wire.MaxFileSize)) - disk.Sector) / EntrySize * BlockSize, err
}
