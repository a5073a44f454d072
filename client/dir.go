package client

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/pfs/pfs/internal/engine"
)

// A listing is a position in a folder. The zero listing is at its start.
type listing struct {
	entries []engine.Entry // fetched, and not yet used
	after   uint64         // the cookie of the last entry fetched
	last    bool           // there is no more to fetch
}

// fetch replaces the entries with the next ones.
func (l *listing) fetch(ctx context.Context, e *engine.Engine, folder uint64) error {
	page, err := e.ReadDir(ctx, folder, l.after)
	if err != nil {
		return err
	}
	if len(page.Entries) == 0 && l.after == 0 {
		if attr, err := e.GetAttr(ctx, folder); err == nil && attr.Nlink == 0 {
			return syscall.ENOENT
		}
	}
	l.entries, l.last = page.Entries, page.Last
	if n := len(page.Entries); n > 0 {
		l.after = page.Entries[n-1].Cookie
	}
	return nil
}

// ReadDir returns the entries of a folder, sorted by name. Their attributes come
// with them, so Info seldom costs a round trip. If it does, ctx does not cover it.
func (c *Client) ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error) {
	f, err := c.OpenFile(ctx, name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, err := f.WithContext(ctx).ReadDir(0)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

// ReadDir returns the next n entries of a folder, or all that are left if n is
// not positive, as [fs.ReadDirFile] says. They are not sorted.
func (f *File) ReadDir(n int) (entries []fs.DirEntry, err error) {
	h := f.h
	err = f.atPointer("readdir", anyAccess, func(*int64) error {
		if h.file != nil {
			return syscall.ENOTDIR
		}
		for l := &h.listing; n <= 0 || len(entries) < n; {
			switch {
			case len(l.entries) > 0:
				entries, l.entries = append(entries, &dirEntry{h, l.entries[0]}), l.entries[1:]
			case l.last:
				return nil
			default:
				if err := l.fetch(f.ctx, h.client.engine, h.ino); err != nil {
					return missingIfStale(err)
				}
				h.client.engine.NoteRead(h.ino, h.atimeRule())
			}
		}
		return nil
	})
	if err == nil && n > 0 && len(entries) == 0 {
		err = io.EOF
	}
	return entries, err
}

type dirEntry struct {
	folder *handle // which may be closed
	entry  engine.Entry
}

func (d *dirEntry) Name() string      { return d.entry.Name }
func (d *dirEntry) IsDir() bool       { return d.entry.Type == syscall.S_IFDIR }
func (d *dirEntry) Type() fs.FileMode { return fileMode(d.entry.Type) }
func (d *dirEntry) String() string    { return fs.FormatDirEntry(d) }

func (d *dirEntry) Info() (fs.FileInfo, error) {
	attr, err := d.folder.client.engine.Lookup(context.Background(), engine.Name{Dir: d.folder.ino, Name: d.Name()})
	if err != nil {
		return nil, pathError("lstat", strings.TrimRight(d.folder.name, "/")+"/"+d.Name(), missingIfStale(err))
	}
	return &fileInfo{d.Name(), attr}, nil
}

// missingIfStale gives the error that Linux does for a folder that was removed.
func missingIfStale(err error) error {
	if errors.Is(err, syscall.ESTALE) {
		return syscall.ENOENT
	}
	return err
}
