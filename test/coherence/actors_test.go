package coherence

import (
	"context"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
)

// A file is an *os.File or a *client.File.
type file interface {
	io.ReaderAt
	io.WriterAt
	io.WriteSeeker
	io.Closer
	Truncate(size int64) error
	Stat() (fs.FileInfo, error)
}

// handles are the ways in which one player has a file open. Only a mount has cached.
type handles struct{ direct, appender, cached file }

// An actor makes calls on the root folder, through a mount or the Go API.
type actor interface {
	open(name string, flags int) (file, error)
	stat(name string) (fs.FileInfo, error)
	rename(from, to string) error
}

type mounted folder

func (m mounted) open(name string, flags int) (file, error) {
	return os.OpenFile(folder(m).at(name), flags, 0o644)
}

func (m mounted) stat(name string) (fs.FileInfo, error) { return os.Stat(folder(m).at(name)) }

func (m mounted) rename(from, to string) error {
	return unix.Rename(folder(m).at(from), folder(m).at(to))
}

type native struct {
	ctx context.Context
	*client.Client
}

func (n native) open(name string, flags int) (file, error) {
	return n.OpenFile(n.ctx, name, flags, 0o644)
}

func (n native) stat(name string) (fs.FileInfo, error) { return n.Stat(n.ctx, name) }

func (n native) rename(from, to string) error { return n.Rename(n.ctx, from, to) }
