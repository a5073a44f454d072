package device

import (
	"encoding/binary"
	"os"
	"testing"
	"unsafe"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/pfs/pfs/internal/testenv/expect"
)

// isMapped reports whether the kernel can reach a byte without a page fault.
func isMapped(t *testing.T, b *byte) bool {
	t.Helper()
	pagemap, err := os.Open("/proc/self/pagemap")
	expect.NoError(t, err)
	defer pagemap.Close()
	var entry [8]byte
	_, err = pagemap.ReadAt(entry[:], int64(uintptr(unsafe.Pointer(b)))/int64(os.Getpagesize())*8)
	expect.NoError(t, err)
	return binary.NativeEndian.Uint64(entry[:])>>63 == 1
}

func TestASlotTakesALookupWithNoPageFault(t *testing.T) {
	const longestLookup = int(unsafe.Sizeof(gofuse.InHeader{})) + 256
	p, err := newSlots(func() { t.Error("the slot is not shared") })
	expect.NoError(t, err)
	defer p.region.File().Close()
	s := p.take()
	check := func(which string) {
		if !isMapped(t, &s.space()[0]) || !isMapped(t, &s.space()[longestLookup]) {
			t.Errorf("%s slot lacks a page", which)
		}
	}
	check("a new")

	last := &s.memory[slotSize-1]
	*last, s.touched = 1, true
	p.free, p.unused = []*slot{s}, 1
	p.trim()
	check("a trimmed")
	if isMapped(t, last) {
		t.Error("a trimmed slot has kept its last page")
	}
}
