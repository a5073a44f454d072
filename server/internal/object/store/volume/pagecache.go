package volume

import (
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/server/internal/object/span"
)

// maxFolio bounds the pieces in which the kernel caches data. It makes each as large as the write
// that fills it, and ext4 goes through all blocks of a piece whenever one of them is overwritten.
const maxFolio = 256 << 10

// A cachedFile is a data file on a real disk, whose bytes pass through the kernel's page cache.
type cachedFile struct {
	disk.File
	syscall.Conn
}

func (f cachedFile) WriteAt(p []byte, off int64) error {
	for len(p) > 0 {
		n := min(int64(len(p)), maxFolio-off%maxFolio)
		if err := f.File.WriteAt(p[:n], off); err != nil {
			return err
		}
		p, off = p[n:], off+n
	}
	return nil
}

// Uncache asks the kernel to free the memory of those bytes of a data file that are on the disk.
func Uncache(data disk.File, s span.Span) {
	file, real := Descriptor(data)
	if !real || s.Empty() {
		return
	}
	// If this fails, as it does once the file is closed, the bytes only stay in the cache.
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Fadvise(int(fd), s.Lo, s.Len(), unix.FADV_DONTNEED) })
	}
}
