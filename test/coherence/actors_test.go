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
	mkdir(name string) error
	unlink(name string) error
}

// below is an actor in a folder, whose path ends with a slash.
type below struct {
	actor
	dir string
}

func (b below) open(name string, flags int) (file, error) { return b.actor.open(b.dir+name, flags) }
func (b below) stat(name string) (fs.FileInfo, error)     { return b.actor.stat(b.dir + name) }
func (b below) rename(from, to string) error              { return b.actor.rename(b.dir+from, b.dir+to) }
func (b below) mkdir(name string) error                   { return b.actor.mkdir(b.dir + name) }
func (b below) unlink(name string) error                  { return b.actor.unlink(b.dir + name) }

type mounted folder

func (m mounted) open(name string, flags int) (file, error) {
	return os.OpenFile(folder(m).at(name), flags, 0o644)
}

func (m mounted) stat(name string) (fs.FileInfo, error) { return os.Stat(folder(m).at(name)) }

func (m mounted) rename(from, to string) error {
	return unix.Rename(folder(m).at(from), folder(m).at(to))
}

func (m mounted) mkdir(name string) error  { return os.Mkdir(folder(m).at(name), 0o755) }
func (m mounted) unlink(name string) error { return unix.Unlink(folder(m).at(name)) }

type native struct {
	ctx context.Context
	*client.Client
}

func (n native) open(name string, flags int) (file, error) {
	return n.OpenFile(n.ctx, name, flags, 0o644)
}

func (n native) stat(name string) (fs.FileInfo, error) { return n.Stat(n.ctx, name) }

func (n native) rename(from, to string) error { return n.Rename(n.ctx, from, to) }

func (n native) mkdir(name string) error  { return n.Mkdir(n.ctx, name, 0o755) }
func (n native) unlink(name string) error { return n.Remove(n.ctx, name) }
