package format

import (
	"bytes"
	"path"
	"reflect"
	"testing"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/server/internal/object/span"
)

// FuzzHeader seals its input, as otherwise the checksum would hide the decoder.
func FuzzHeader(f *testing.F) {
	k := Key{Ino: 7, Index: 1}
	f.Add((&Header{Generation: 2, Length: 9, Open: span.Set{span.Of(0, ZoneSize)}, Unverified: span.Set{span.Of(ZoneSize, 2*ZoneSize)}, HasLost: true, Interrupted: true, SparseEnd: 99, TailSum: 5}).Encode(k))
	f.Fuzz(func(t *testing.T, input []byte) {
		sector := make([]byte, disk.Sector)
		copy(sector, input)
		_, okUnsealed := DecodeHeader(sector, k)
		if sealedNow := Seal(bytes.Clone(sector), headerMagic); okUnsealed && !bytes.Equal(sector, sealedNow) {
			t.Fatalf("a header with a wrong checksum was accepted: %x", sector)
		}
		h, ok := DecodeHeader(Seal(sector, headerMagic), k)
		if again, okAgain := DecodeHeader(h.Encode(k), k); ok && (!okAgain || !reflect.DeepEqual(h, again)) {
			t.Fatalf("%+v was stored as %+v", h, again)
		}
	})
}

func TestWithdrawnHeaderCountsOnlyInTheQuarantine(t *testing.T) {
	k, h := Key{Ino: 7, Index: 1}, Header{Generation: 2, Length: 9}
	b := h.Encode(k)
	if _, ok := DecodeHeader(b, Key{Ino: 8, Index: 1}); ok {
		t.Error("another object's header is accepted")
	}
	Withdraw(b)
	_, live := DecodeHeader(b, k)
	if got, ok := DecodeQuarantined(b, k); live || !ok || !reflect.DeepEqual(got, h) {
		t.Errorf("live is %v, and the quarantine reads %+v", live, got)
	}
}

func TestNamesOfFiles(t *testing.T) {
	k := Key{Ino: 0xabc, Index: 12, Group: 3}
	name, rest, ok := ParseName(path.Base(k.File()) + SumsSuffix)
	if k.File() != "objects/3/abc.12" || name != k.Name() || rest != "sums" || !ok {
		t.Errorf("%s is parsed as %v and %q", k.File(), name, rest)
	}
}
