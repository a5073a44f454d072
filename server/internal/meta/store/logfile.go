package store

import (
	"errors"
	"unsafe"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

const (
	// logBlock is the alignment that direct writes need on nearly any disk.
	logBlock = 4 << 10
	// logStep is how far a log is filled with zeros at a time.
	logStep = 256 << 10
	// logCategory is what Pebble calls the writes to its log.
	logCategory vfs.DiskWriteCategory = "pebble-wal"
)

// directLogs makes the sync of Pebble's log, which every change waits for, as
// cheap as the disk allows.
type directLogs struct{ vfs.FS }

func (fs directLogs) Unwrap() vfs.FS { return fs.FS }

func (fs directLogs) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := fs.FS.Create(name, category)
	if err != nil || category != logCategory {
		return f, err
	}
	return newLogFile(f)
}

func (fs directLogs) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := fs.FS.ReuseForWrite(oldName, newName, category)
	if err != nil || category != logCategory {
		return f, err
	}
	return newLogFile(f)
}

// A logFile is written from its start, in whole blocks that bypass the page cache.
// It is filled with zeros ahead of the writes, so that a sync has no new size or
// extent to record. Pebble takes zeros for the end of a log.
type logFile struct {
	vfs.File
	// pending has what is not written yet, after the written part of the last block.
	pending []byte
	start   int64 // of pending
	filled  int64 // the size of the file
	// dirty is set if pending has news, and unsynced if the disk has.
	dirty, unsynced bool
}

func newLogFile(f vfs.File) (vfs.File, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	// A filesystem that has no direct writes takes the same blocks through its cache.
	_, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_DIRECT)
	memory := make([]byte, 2*logStep+logBlock)
	skip := -int(uintptr(unsafe.Pointer(unsafe.SliceData(memory)))) & (logBlock - 1)
	return &logFile{File: f, pending: memory[skip:skip], filled: info.Size()}, nil
}

func (f *logFile) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), logStep-len(f.pending))
		f.pending, rest, f.dirty = append(f.pending, rest[:n]...), rest[n:], true
		if len(f.pending) == logStep {
			if err := f.flush(f.write); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (f *logFile) flush(write func(blocks []byte) error) error {
	if !f.dirty {
		return nil
	}
	used := len(f.pending)
	length := (used + logBlock - 1) / logBlock * logBlock
	if f.start+int64(length) > f.filled {
		length += logStep
	}
	blocks := f.pending[:length]
	clear(blocks[used:])
	if err := write(blocks); err != nil {
		return err
	}
	whole := used / logBlock * logBlock
	f.filled, f.start, f.dirty = max(f.filled, f.start+int64(length)), f.start+int64(whole), false
	f.pending = f.pending[:copy(blocks, blocks[whole:used])]
	return nil
}

func (f *logFile) write(blocks []byte) error {
	f.unsynced = true
	_, err := f.WriteAt(blocks, f.start)
	if errors.Is(err, unix.EINVAL) {
		// Direct writes need larger blocks here, so these go through the cache.
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, 0)
		_, err = f.WriteAt(blocks, f.start)
	}
	return err
}

// writeDurably takes one command of a disk that can write past its cache.
func (f *logFile) writeDurably(blocks []byte) error {
	if f.unsynced || f.start+int64(len(blocks)) > f.filled {
		return f.write(blocks)
	}
	n, err := unix.Pwritev2(int(f.Fd()), [][]byte{blocks}, f.start, unix.RWF_DSYNC)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EINTR) || errors.Is(err, unix.EINVAL) || err == nil && n < len(blocks) {
		return f.write(blocks) // which gets over these
	}
	return err
}

func (f *logFile) SyncData() error {
	if err := f.flush(f.writeDurably); err != nil || !f.unsynced {
		return err
	}
	f.unsynced = false
	return f.File.SyncData()
}

func (f *logFile) Sync() error { return f.SyncData() }

func (f *logFile) SyncTo(int64) (fullSync bool, err error) { return true, f.SyncData() }

func (f *logFile) Close() error { return errors.Join(f.flush(f.write), f.File.Close()) }
