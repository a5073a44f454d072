package store

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/pfs/pfs/internal/disk"
)

// FuzzHeader seals its input, as otherwise the checksum would hide the decoder.
func FuzzHeader(f *testing.F) {
	k := key{ino: 7, index: 1}
	f.Add((&header{generation: 2, length: 9, open: spans{{0, zoneSize}}, doubtful: spans{{zoneSize, 2 * zoneSize}}, hasLost: true, interrupted: true, sparseEnd: 99, tailSum: 5}).encode(k))
	f.Fuzz(func(t *testing.T, input []byte) {
		sector := make([]byte, disk.Sector)
		copy(sector, input)
		_, okUnsealed := decodeHeader(sector, k)
		if sealedNow := seal(bytes.Clone(sector), headerMagic); okUnsealed && !bytes.Equal(sector, sealedNow) {
			t.Fatalf("a header with a wrong checksum was accepted: %x", sector)
		}
		h, ok := decodeHeader(seal(sector, headerMagic), k)
		if again, okAgain := decodeHeader(h.encode(k), k); ok && (!okAgain || !reflect.DeepEqual(h, again)) {
			t.Fatalf("%+v was stored as %+v", h, again)
		}
	})
}
