package leases

import "github.com/pfs/pfs/internal/wire"

// A Kernel is a cache above the engine. It is called without the engine's mutex,
// before a lease is given up, and returns once what it names can't be used.
type Kernel interface {
	// DropAttrs drops the inode's attributes.
	DropAttrs(ino uint64)
	// AwaitSize gives the kernel a moment to learn the size of a file whose pages
	// are about to be dropped.
	AwaitSize(ino uint64, size int64)
	// RaiseSize tells the kernel the size of a file, if it has a smaller one. It is called
	// while a lease keeps that size true.
	RaiseSize(ino uint64, size int64)
	// DropPages drops a range of the file's data, to its end if length is 0. It
	// waits for reads of those pages, and writes back the dirty ones.
	DropPages(ino uint64, off, length int64)
	// DropNames drops the inode's names. gone is the one that is about to be
	// removed, or nil.
	DropNames(ino uint64, gone *wire.Name)
	// DropRemoved drops the names of an inode that is about to be removed, however long ago
	// they were used, so that the kernel goes on knowing it only if a program is using it.
	DropRemoved(ino uint64, gone *wire.Name)
	// Evict asks the kernel to let go of inodes that it isn't using.
	Evict(inos []uint64)
	// Knows reports whether the kernel refers to the inode. It is called with
	// the mutex, and must not wait.
	Knows(ino uint64) bool
}

// NoKernel is the Kernel of a client that is not a mount. It caches nothing.
type NoKernel struct{}

func (NoKernel) DropAttrs(uint64)               {}
func (NoKernel) AwaitSize(uint64, int64)        {}
func (NoKernel) RaiseSize(uint64, int64)        {}
func (NoKernel) DropPages(uint64, int64, int64) {}
func (NoKernel) DropNames(uint64, *wire.Name)   {}
func (NoKernel) DropRemoved(uint64, *wire.Name) {}
func (NoKernel) Evict([]uint64)                 {}
func (NoKernel) Knows(uint64) bool              { return false }
