package format

import (
	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/server/internal/object/span"
)

const (
	// MaxLost bounds the lost ranges of an object.
	MaxLost = 64 << 10

	lostMagic = "pfsL"
	spanSize  = 16
)

// EncodeLost returns the content of a lost file.
func EncodeLost(lost span.Set) []byte {
	return Seal(appendSpans(make([]byte, SealSize), lost), lostMagic)
}

// ReadLost returns what a lost file lists, and reports false if the file is damaged.
func ReadLost(f disk.File) (span.Set, bool, error) {
	size, _, err := f.Stat()
	if err != nil {
		return nil, false, err
	}
	b := make([]byte, min(size, SealSize+MaxLost*spanSize))
	if err := f.ReadAt(b, 0); err != nil || !Sealed(b, lostMagic) {
		return nil, false, err
	}
	return decodeSpans(b[SealSize:]), true, nil
}

func appendSpans(b []byte, set span.Set) []byte {
	for _, s := range set {
		b = le.AppendUint64(le.AppendUint64(b, uint64(s.Lo)), uint64(s.Hi))
	}
	return b
}

func decodeSpans(b []byte) span.Set {
	var set span.Set
	for ; len(b) >= spanSize; b = b[spanSize:] {
		set = append(set, span.Of(int64(le.Uint64(b)), int64(le.Uint64(b[8:]))))
	}
	return set
}
