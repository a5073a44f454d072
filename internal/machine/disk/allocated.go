package disk

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// fiemapRequest is FS_IOC_FIEMAP of linux/fs.h.
const fiemapRequest = 0xc020660b

// fiemap is the struct of linux/fiemap.h, with room for one extent.
type fiemap struct {
	start, length          uint64
	_, mapped, capacity, _ uint32
	extent                 struct {
		logical, _, length uint64
		_                  [32]byte
	}
}

func (f localFile) NextAllocated(off, end int64) (from, to int64, err error) {
	if off >= end {
		return end, end, nil
	}
	err = f.control("fiemap", func(fd int) (err error) {
		if from, to, err = nextExtent(fd, off, end); errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.ENOTTY) {
			from, to, err = nextInMemory(fd, off, end)
		}
		return err
	})
	return from, to, err
}

// nextExtent also finds the disk of writes that are still in the page cache.
func nextExtent(fd int, off, end int64) (from, to int64, err error) {
	m := fiemap{start: uint64(off), length: uint64(end - off), capacity: 1}
	switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), fiemapRequest, uintptr(unsafe.Pointer(&m))); {
	case errno == unix.EFBIG, errno == 0 && m.mapped == 0:
		return end, end, nil
	case errno != 0:
		return 0, 0, errno
	}
	from, to = max(off, int64(m.extent.logical)), min(end, int64(m.extent.logical+m.extent.length))
	if from >= to {
		return 0, 0, errors.ErrUnsupported // a caller would go round for ever
	}
	return from, to, nil
}

// nextInMemory is for tmpfs, which has no extents. Its disk is the page cache and swap, whose
// pages Linux counts from 6.5 on.
func nextInMemory(fd int, off, end int64) (from, to int64, err error) {
	var usage unix.Statfs_t
	if unix.Fstatfs(fd, &usage) != nil || usage.Type != unix.TMPFS_MAGIC {
		return 0, 0, errors.ErrUnsupported
	}
	page := int64(os.Getpagesize())
	count := func(first, limit int64) int64 {
		var stat unix.Cachestat_t
		if unix.Cachestat(uint(fd), &unix.CachestatRange{Off: uint64(first * page), Len: uint64((limit - first) * page)}, &stat, 0) != nil {
			err = errors.ErrUnsupported
		}
		return int64(stat.Cache + stat.Evicted)
	}
	limit := (end + page - 1) / page
	first := endOfRun(off/page, limit, func(lo, hi int64) bool { return count(lo, hi) == 0 })
	last := endOfRun(first, limit, func(lo, hi int64) bool { return count(lo, hi) >= hi-lo })
	if err == nil && first == last && first < limit {
		err = errors.ErrUnsupported // the file has changed meanwhile
	}
	return min(max(first*page, off), end), min(last*page, end), err
}

// endOfRun returns how far from start, up to limit, all pages are alike. Its steps grow and
// shrink by halves, so it looks at few pages past the answer.
func endOfRun(start, limit int64, alike func(lo, hi int64) bool) int64 {
	for step := int64(1); step > 0 && start < limit; {
		if next := min(start+step, limit); alike(start, next) {
			start, step = next, step*2
		} else {
			step /= 2
		}
	}
	return start
}
