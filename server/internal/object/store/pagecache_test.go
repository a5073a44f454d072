package store

import (
	"os"
	"path/filepath"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/server/internal/object/format"
)

func TestALongWriteAtAnyOffsetArrivesWhole(t *testing.T) {
	r, data := onDisk(t, 10), noise(1, 1<<20+5)
	for i, off := range []int64{0, 1, 256<<10 - 1, 256 << 10} {
		o := ref(uint64(i) + 1)
		r.write(o, off, data)
		r.wantLength(o, off+int64(len(data)))
		r.want(o, off, data)
	}
}

func TestAStreamToASpareCopyLeavesTheCache(t *testing.T) {
	r, o, data := onDisk(t, 10), ref(1), noise(1, 1<<20)
	var fs unix.Statfs_t
	if must(t, unix.Statfs(r.dir, &fs)); fs.Type != unix.EXT4_SUPER_MAGIC && fs.Type != unix.XFS_SUPER_MAGIC {
		t.Skip("only ext4 and XFS are known to drop their pages when asked")
	}
	for off := int64(0); off < 2*writebackSize; off += int64(len(data)) {
		if off == writebackSize {
			r.syncObject(o)
		}
		_, err := r.Write(Request{Object: o, Spare: true}, at(off, len(data)), data)
		must(t, err)
	}
	file, err := os.Open(filepath.Join(r.dir, format.KeyOf(o).File()))
	must(t, err)
	defer file.Close()
	for began := time.Now(); cachedPages(t, file, writebackSize) > 0; time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatal("the start of the stream is still cached")
		}
	}
	r.want(o, 0, data)
}

// cachedPages counts those of a file's first bytes.
func cachedPages(t *testing.T, file *os.File, length int) (cached int) {
	mapped, err := unix.Mmap(int(file.Fd()), 0, length, unix.PROT_READ, unix.MAP_SHARED)
	must(t, err)
	defer func() { must(t, unix.Munmap(mapped)) }()
	pages := make([]byte, length/os.Getpagesize())
	if _, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapped[0])), uintptr(length), uintptr(unsafe.Pointer(&pages[0]))); errno != 0 {
		t.Fatal(errno)
	}
	for _, page := range pages {
		cached += int(page & 1)
	}
	return cached
}
