// Package shm has memory that outlives its process, for as long as another has its descriptor.
package shm

import (
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Region is a file in memory that grows by parts, each of which stays where it was mapped.
// It has no lock.
type Region struct {
	file  *os.File
	size  int64
	parts [][]byte
}

// New returns an empty region. The name is for people who look at the process.
func New(name string) (*Region, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return &Region{file: os.NewFile(uintptr(fd), name)}, nil
}

// File returns the region's file, which the caller must close.
func (r *Region) File() *os.File { return r.file }

// Grow adds a whole number of pages of zeros, which take memory only once they are used. If the
// file can't grow, as under ulimit -f, they are the process's own, and shared is false.
func (r *Region) Grow(bytes int) (part []byte, shared bool) {
	err := r.file.Truncate(r.size + int64(bytes))
	if err == nil {
		part, err = Map(r.file, r.size, bytes)
	}
	if err != nil {
		return make([]byte, bytes), false
	}
	r.size, r.parts = r.size+int64(bytes), append(r.parts, part)
	return part, true
}

// Unmap ends all use of the parts.
func (r *Region) Unmap() {
	for _, part := range r.parts {
		_ = unix.Munmap(part) // it fails only on what was not mapped
	}
	r.parts = nil
}

// Map maps a part of a region's file.
func Map(file *os.File, offset int64, bytes int) ([]byte, error) {
	part, err := unix.Mmap(int(file.Fd()), offset, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return part, os.NewSyscallError("mmap", err)
}

// Uint32 returns the aligned word at the start of b. A store to it comes after all earlier
// stores, so a process that is killed leaves no word that vouches for bytes which are not there.
func Uint32(b []byte) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&b[:4][0])) }

// Uint64 is Uint32 for a wider word.
func Uint64(b []byte) *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Pointer(&b[:8][0])) }
