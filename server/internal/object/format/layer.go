package format

import (
	"crypto/sha256"
	"fmt"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/object/span"
)

const (
	layerMagic     = "pfsS"
	layerLabelSize = 32
	// LayerStart is where a layer has the saved block of offset 0. Its label is its first block. The
	// hole between them keeps a write aligned in the layer, which lets the kernel cache it in large pieces.
	LayerStart = PageSize
)

// IsLayer reports whether the object has saved blocks of another.
func (k Key) IsLayer() bool {
	number, _ := wire.SplitIndex(k.Index)
	return number != 0
}

// LayerLength returns the length of a layer for an object that was written that far.
func LayerLength(end int64) int64 { return LayerStart + span.RoundUp(end, BlockSize) }

// A LayerLabel is the first block of a layer.
type LayerLabel struct {
	// Snapshot is the one for which the layer was made, and Covers that of the last layer
	// that was merged into it.
	Snapshot, Covers uint64
	// Limit is the offset from which the bytes that the layer lacks were zeros.
	Limit int64
}

// Encode returns the block.
func (l LayerLabel) Encode() []byte {
	block := make([]byte, BlockSize)
	le.PutUint64(block[8:], l.Snapshot)
	le.PutUint64(block[16:], l.Covers)
	le.PutUint64(block[24:], uint64(l.Limit))
	Seal(block[:layerLabelSize], layerMagic)
	return block
}

// DecodeLayerLabel reports false if the block is no label.
func DecodeLayerLabel(block []byte) (LayerLabel, bool) {
	return LayerLabel{le.Uint64(block[8:]), le.Uint64(block[16:]), int64(le.Uint64(block[24:]))}, Sealed(block[:layerLabelSize], layerMagic)
}

// A ZeroMark stands in a layer for a saved block of zeros, since zeros there mean that a block
// is not saved. Each layer has its own, so no file holds it by chance, not even a copy of a data folder.
type ZeroMark [sha256.Size]byte

// ZeroMarkOf returns the mark of a layer.
func ZeroMarkOf(cluster string, k Key, snapshot uint64) ZeroMark {
	return sha256.Sum256(fmt.Appendf(nil, "%s %x.%d %d", cluster, k.Ino, k.Index, snapshot))
}

// Encode turns a block into what the layer stores for it.
func (m *ZeroMark) Encode(block []byte) {
	if blocksum.IsZero(block) {
		copy(block, m[:])
	}
}

// Decode undoes Encode, and reports whether the layer has the block.
func (m *ZeroMark) Decode(block []byte) (saved bool) {
	if ZeroMark(block) == *m && blocksum.IsZero(block[len(m):]) {
		clear(block)
		return true
	}
	return !blocksum.IsZero(block)
}
