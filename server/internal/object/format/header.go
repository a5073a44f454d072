package format

import (
	"slices"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/server/internal/object/span"
)

const (
	// ZoneSize is the unit in which a header records where synced bytes are being changed.
	ZoneSize = 32 << 20
	// MaxHeaderSpans bounds the open ranges of a header, and the unverified ones.
	MaxHeaderSpans = 14
	// MaxOpenSpans leaves room in the header for the sparse end.
	MaxOpenSpans = MaxHeaderSpans - 1
	// NoTailSum is what the zeros of a header that has no tail sum decode as.
	NoTailSum = 0x5bd1e9955bd1e995

	sparseEndOffset = 496
	tailSumOffset   = 504
	headerMagic     = "pfsO"
	withdrawnMagic  = "pfsW"
)

// A Header is the first sector of a sums file.
type Header struct {
	// Run is the run of the server that wrote the header.
	Run, Generation uint64
	// The bytes below Synced were durable once, with their checksums.
	Length, Synced int64
	// Open has the zones in which synced bytes may be changing. Unverified has those that
	// were open at a power cut, and whose checksums have not been compared with the data since.
	Open, Unverified span.Set
	// HasLost says that the lost file counts.
	HasLost bool
	// Interrupted is set for good once a power cut has come while the object was being
	// changed, or a guess has been copied into it.
	Interrupted bool
	// SparseEnd, unless it is 0, says that the file was a hole from the synced length up to there.
	SparseEnd int64
	// TailSum adds up the fingerprints of the tail's blocks.
	TailSum uint64
}

// InUse reports whether the header still announces changes, which a sync has to clear.
func (h *Header) InUse() bool { return len(h.Open) > 0 || h.SparseEnd > 0 }

// Tail returns the blocks that hold bytes past the synced length.
func (h *Header) Tail() span.Span { return span.Of(h.Synced, h.Length).Widen(BlockSize) }

// Fingerprint is a block's share of a header's tail sum. A hole has none.
func Fingerprint(off int64, sum uint32) uint64 {
	if sum == Hole {
		return 0
	}
	x := (uint64(off/BlockSize)*0x9e3779b97f4a7c15 ^ uint64(sum)) * 0xbf58476d1ce4e5b9
	return (x ^ x>>32) * 0x94d049bb133111eb
}

// Encode returns the header of object k as a sector.
func (h *Header) Encode(k Key) []byte {
	b := make([]byte, SealSize, disk.Sector)
	b = le.AppendUint64(b, k.Ino)
	b = le.AppendUint32(b, k.Index)
	b = append(b, Flag(h.HasLost), byte(len(h.Open)), byte(len(h.Unverified)), Flag(h.Interrupted))
	b = le.AppendUint64(b, h.Run)
	b = le.AppendUint64(b, h.Generation)
	b = le.AppendUint64(b, uint64(h.Length))
	b = le.AppendUint64(b, uint64(h.Synced))
	b = appendSpans(appendSpans(b, h.Open), h.Unverified)
	if len(b) <= sparseEndOffset {
		b = le.AppendUint64(b[:sparseEndOffset], uint64(h.SparseEnd))
	}
	b = le.AppendUint64(b[:tailSumOffset], h.TailSum^NoTailSum)
	return Seal(b[:disk.Sector], headerMagic)
}

// DecodeHeader reports false unless the sector b is a whole header of object k.
func DecodeHeader(b []byte, k Key) (Header, bool) {
	open, unverified := int(b[21]), int(b[22])
	if !Sealed(b, headerMagic) || le.Uint64(b[8:]) != k.Ino || le.Uint32(b[16:]) != k.Index || max(open, unverified) > MaxHeaderSpans {
		return Header{}, false
	}
	var sparseEnd int64
	if 56+(open+unverified)*spanSize <= sparseEndOffset {
		sparseEnd = int64(le.Uint64(b[sparseEndOffset:]))
	}
	return Header{
		SparseEnd:   sparseEnd,
		TailSum:     le.Uint64(b[tailSumOffset:]) ^ NoTailSum,
		HasLost:     b[20] == 1,
		Interrupted: b[23] == 1,
		Run:         le.Uint64(b[24:]),
		Generation:  le.Uint64(b[32:]),
		Length:      int64(le.Uint64(b[40:])),
		Synced:      int64(le.Uint64(b[48:])),
		Open:        decodeSpans(b[56:][:open*spanSize]),
		Unverified:  decodeSpans(b[56+open*spanSize:][:unverified*spanSize]),
	}, true
}

// Withdraw changes a header's sector so that only [DecodeQuarantined] accepts it.
func Withdraw(b []byte) { copy(b, withdrawnMagic) }

// IsWithdrawn reports whether [Withdraw] has changed a sector.
func IsWithdrawn(b []byte) bool { return string(b[:4]) == withdrawnMagic }

// IsLive reports whether a sector starts like the header of an object that can be served.
func IsLive(b []byte) bool { return string(b[:4]) == headerMagic }

// DecodeQuarantined is [DecodeHeader] for an object in the quarantine, which may have been withdrawn.
func DecodeQuarantined(b []byte, k Key) (Header, bool) {
	if IsWithdrawn(b) {
		b = slices.Concat([]byte(headerMagic), b[4:])
	}
	return DecodeHeader(b, k)
}
