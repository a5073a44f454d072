package store

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/blocksum"
	"github.com/pfs/pfs/internal/disk"
	"github.com/pfs/pfs/internal/wire"
)

const (
	blockSize = blocksum.Size
	hole      = blocksum.Hole
	entrySize = 8
	// A page is the blocks whose entries are read and cached together.
	pageBlocks = 512
	pageSize   = pageBlocks * blockSize
	zoneSize   = 32 << 20
	// maxHeaderSpans bounds the open ranges of a header, and the doubtful ones.
	maxHeaderSpans = 14
	// maxOpenSpans leaves room in the header for the sparse end.
	maxOpenSpans    = maxHeaderSpans - 1
	sparseEndOffset = 496
	tailSumOffset   = 504
	// noTailSum is what the zeros of a header that has none decode as.
	noTailSum = 0x5bd1e9955bd1e995
	spanSize  = 16

	runsName       = "runs"
	objectsName    = "objects"
	quarantineName = "quarantine"
	movingName     = "moving"
	sumsSuffix     = ".sums"
	lostSuffix     = ".lost"
	heldSuffix     = ".held"

	runsMagic   = "pfsR"
	headerMagic = "pfsO"
	// withdrawnMagic marks a header that only the quarantine accepts.
	withdrawnMagic = "pfsW"
	lostMagic      = "pfsL"
	moveMagic      = "pfsQ"
	// sealSize is the size of a magic and a checksum.
	sealSize = 8
)

var (
	// suffixes has those of an object's files, first the one without which it does not exist.
	suffixes = []string{sumsSuffix, "", lostSuffix}

	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// key names an object.
type key struct {
	ino          uint64
	index, group uint32
}

func keyOf(o *wire.Object) key { return key{o.Ino, o.Index, o.Group} }

func groupDir(group uint32) string { return objectsName + "/" + strconv.FormatUint(uint64(group), 10) }

// name returns the name of the data file.
func (k key) name() string { return fmt.Sprintf("%s/%x.%d", groupDir(k.group), k.ino, k.index) }

func (k key) String() string {
	return fmt.Sprintf("object %d of inode %d", k.index, wire.InodeOfName(k.ino))
}

// fields names the object in a log message.
func (k key) fields(more ...zap.Field) []zap.Field {
	return append([]zap.Field{zap.Uint64("inode", wire.InodeOfName(k.ino)), zap.Uint32("index", k.index)}, more...)
}

// header is the first sector of a sums file.
type header struct {
	run, generation uint64
	length, synced  int64
	open, doubtful  spans
	hasLost         bool
	// interrupted is set for good once a power cut has come while the object was being changed.
	interrupted bool
	// sparseEnd, unless it is 0, says that the file was a hole from the synced length up to there.
	sparseEnd int64
	// tailSum adds up the fingerprints of the tail's blocks.
	tailSum uint64
}

// inUse reports whether the header is prepared for changes, and so must be put to rest by a sync.
func (h *header) inUse() bool { return len(h.open) > 0 || h.sparseEnd > 0 }

func (h *header) encode(k key) []byte {
	b := make([]byte, sealSize, disk.Sector)
	b = le.AppendUint64(b, k.ino)
	b = le.AppendUint32(b, k.index)
	b = append(b, flag(h.hasLost), byte(len(h.open)), byte(len(h.doubtful)), flag(h.interrupted))
	b = le.AppendUint64(b, h.run)
	b = le.AppendUint64(b, h.generation)
	b = le.AppendUint64(b, uint64(h.length))
	b = le.AppendUint64(b, uint64(h.synced))
	b = appendSpans(appendSpans(b, h.open), h.doubtful)
	if len(b) <= sparseEndOffset {
		b = le.AppendUint64(b[:sparseEndOffset], uint64(h.sparseEnd))
	}
	b = le.AppendUint64(b[:tailSumOffset], h.tailSum^noTailSum)
	return seal(b[:disk.Sector], headerMagic)
}

// decodeHeader reports false unless the sector b is a whole header of object k.
func decodeHeader(b []byte, k key) (header, bool) {
	open, doubtful := int(b[21]), int(b[22])
	if !sealed(b, headerMagic) || le.Uint64(b[8:]) != k.ino || le.Uint32(b[16:]) != k.index || max(open, doubtful) > maxHeaderSpans {
		return header{}, false
	}
	var sparseEnd int64
	if 56+(open+doubtful)*spanSize <= sparseEndOffset {
		sparseEnd = int64(le.Uint64(b[sparseEndOffset:]))
	}
	return header{
		sparseEnd:   sparseEnd,
		tailSum:     le.Uint64(b[tailSumOffset:]) ^ noTailSum,
		hasLost:     b[20] == 1,
		interrupted: b[23] == 1,
		run:         le.Uint64(b[24:]),
		generation:  le.Uint64(b[32:]),
		length:      int64(le.Uint64(b[40:])),
		synced:      int64(le.Uint64(b[48:])),
		open:        decodeSpans(b[56:][:open*spanSize]),
		doubtful:    decodeSpans(b[56+open*spanSize:][:doubtful*spanSize]),
	}, true
}

func appendSpans(b []byte, set spans) []byte {
	for _, s := range set {
		b = le.AppendUint64(le.AppendUint64(b, uint64(s.lo)), uint64(s.hi))
	}
	return b
}

func decodeSpans(b []byte) spans {
	var set spans
	for ; len(b) >= spanSize; b = b[spanSize:] {
		set = append(set, span{int64(le.Uint64(b)), int64(le.Uint64(b[8:]))})
	}
	return set
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// seal starts b with the magic and the checksum of the rest.
func seal(b []byte, magic string) []byte {
	copy(b, magic)
	le.PutUint32(b[4:], crc32.Checksum(b[sealSize:], castagnoli))
	return b
}

func sealed(b []byte, magic string) bool {
	return len(b) >= sealSize && string(b[:4]) == magic && le.Uint32(b[4:]) == crc32.Checksum(b[sealSize:], castagnoli)
}

// entryOffset returns where the entry of the block at off is in the sums file.
func entryOffset(off int64) int64 { return disk.Sector + off/blockSize*entrySize }

// sumsSize returns the size of a sums file with an entry for each block below length.
func sumsSize(length int64) int64 { return entryOffset(roundUp(length, blockSize)) }

func appendEntry(b []byte, sum, previous uint32) []byte {
	return le.AppendUint32(le.AppendUint32(b, sum), previous)
}

func decodeEntry(b []byte) (sum, previous uint32) { return le.Uint32(b), le.Uint32(b[4:]) }
