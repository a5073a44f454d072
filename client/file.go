package client

import (
	"context"
	"io/fs"
	"path"
	"time"
)

// A File is an open file or folder. It is safe for concurrent use. It stays
// usable after its last name is removed.
type File struct {
	h   *handle
	ctx context.Context
}

// WithContext returns a File whose methods that take no context use ctx. It is
// the same open file as f: they share the pointer and the locks, and closing one
// closes both.
func (f *File) WithContext(ctx context.Context) *File { return &File{f.h, ctx} }

// Name returns the path that the file was opened with.
func (f *File) Name() string { return f.h.name }

// Stat describes the file. See [Client.Stat].
func (f *File) Stat() (info fs.FileInfo, err error) {
	err = f.h.call(f.ctx, "stat", anyAccess, func() error {
		attr, err := f.h.client.engine.GetAttr(f.ctx, f.h.ino)
		if err == nil {
			info = &fileInfo{path.Base(f.h.name), attr}
		}
		return err
	})
	return info, err
}

// Truncate changes the size of the file. It does not move the pointer.
func (f *File) Truncate(size int64) error {
	return f.h.call(f.ctx, "truncate", writeAccess, func() error {
		if err := checkOffset("size", size); err != nil {
			return err
		}
		return f.h.client.attrs.truncate(f.ctx, f.h.ino, f.h.file, size)
	})
}

// Chmod changes the file's mode. See [Client.Chmod].
func (f *File) Chmod(mode fs.FileMode) error {
	return f.h.call(f.ctx, "chmod", anyAccess, func() error { return f.h.client.attrs.chmod(f.ctx, f.h.ino, mode) })
}

// Chown changes the file's user and group. See [Client.Chown].
func (f *File) Chown(uid, gid int) error {
	return f.h.call(f.ctx, "chown", anyAccess, func() error {
		return f.h.client.attrs.chown(f.ctx, f.h.ino, f.h.file == nil, uid, gid)
	})
}

// Chtimes changes the file's times. See [Client.Chtimes].
func (f *File) Chtimes(atime, mtime time.Time) error {
	return f.h.call(f.ctx, "chtimes", anyAccess, func() error { return f.h.client.attrs.chtimes(f.ctx, f.h.ino, atime, mtime) })
}

// Sync returns once all that any client has written to the file would survive a
// power cut, and so would all of this client's changes and closed files in folders
// that are durable at fsync. Sync works on folders too.
func (f *File) Sync() error {
	return f.h.call(f.ctx, "sync", anyAccess, func() error {
		if f.h.file == nil {
			return f.h.folder.Sync(f.ctx)
		}
		return f.h.file.Sync(f.ctx)
	})
}

// Close waits for the transfers under way, ends the waits for locks, saves
// buffered writes and releases the file's locks. After it, the file's data
// survives the death of any process.
//
// No context ends it, so a deferred Close does its work after a cancellation
// too. The file is closed even if Close fails.
func (f *File) Close() error { return pathError("close", f.h.name, f.h.close()) }

func checkOffset(what string, n int64) error {
	if n < 0 {
		return invalid("the %s %d is negative", what, n)
	}
	return nil
}
