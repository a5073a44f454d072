// Package disk is the seam between a server and the filesystem under its data folder.
//
// It promises no more than a power cut leaves. Until a change is synced, it may
// be forgotten, kept out of order, or kept in part. Only a sector is written
// whole or not at all.
package disk

import "errors"

// Sector is the size and alignment of a write that a power cut can't tear.
const Sector = 512

// Disk is a tree of files. Names are relative to its root, with slashes.
type Disk interface {
	// Open opens an existing file for reading and writing.
	Open(name string) (File, error)
	// Create makes an empty file, or empties an existing one.
	Create(name string) (File, error)
	// Replace gives a file new content, atomically and durably.
	Replace(name string, content []byte) error
	Remove(name string) error
	// Rename moves a file, over any that has the new name. It is durable once both
	// folders are synced. Until then a power cut leaves the file under one of the
	// two names, provided that the new one's folder is itself durable.
	Rename(old, new string) error
	// Mkdir makes a folder, unless it exists.
	Mkdir(name string) error
	// List returns the names in a folder.
	List(name string) ([]string, error)
	// SyncDir makes the names in a folder durable.
	SyncDir(name string) error
	// SyncAll makes every change durable, those of earlier processes too.
	SyncAll() error
	Space() (Space, error)
}

// Space describes the filesystem under a Disk.
type Space struct {
	// Device is the same for all folders on the filesystem, until the machine restarts.
	Device string
	// These are in bytes. Available leaves out the free bytes that only root may use.
	Total, Free, Available uint64
	// Inodes is 0 on a filesystem that has no fixed number of them, such as Btrfs.
	Inodes, FreeInodes uint64
	// CopyOnWrite means that a write may need free space even where the file has disk already.
	CopyOnWrite bool
	// Speculates means that a file which grows is given disk past its end, as on XFS.
	Speculates bool
}

// KeptInodes returns how many of a disk's inodes an I/O server leaves to repairs, and to a
// metadata server that shares the disk.
func KeptInodes(total uint64) uint64 { return min(max(total/20, 64), total/4, 4096) }

// ReadFile returns the content of a small file.
func ReadFile(d Disk, name string) ([]byte, error) {
	f, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	size, _, err := f.Stat()
	content := make([]byte, size)
	if err == nil {
		err = f.ReadAt(content, 0)
	}
	return content, errors.Join(err, f.Close())
}

// File is a sparse file. Its methods may be called concurrently.
type File interface {
	// ReadAt fills p, with zeros past the end of the file.
	ReadAt(p []byte, off int64) error
	WriteAt(p []byte, off int64) error
	// WriteSync makes this write durable, without waiting for others.
	WriteSync(p []byte, off int64) error
	Truncate(size int64) error
	// Punch zeroes a range and frees its disk. Reserve allocates disk for a
	// range. Neither changes the size.
	Punch(off, n int64) error
	Reserve(off, n int64) error
	// NextData and NextHole return the first such offset at or after off.
	// NextData returns math.MaxInt64 if there is none.
	NextData(off int64) (int64, error)
	NextHole(off int64) (int64, error)
	// NextAllocated returns the first range between off and end that has disk, written or
	// only reserved. The next may follow without a gap. Both results are end if there is
	// none. It fails with [errors.ErrUnsupported] if the filesystem does not tell.
	NextAllocated(off, end int64) (from, to int64, err error)
	// Stat returns the size, and the bytes of disk allocated.
	Stat() (size, used int64, err error)
	// Writeback starts to write a range to the disk, and promises nothing.
	Writeback(off, n int64)
	// Sync makes the content and size durable.
	Sync() error
	Close() error
}
