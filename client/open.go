package client

import (
	"context"
	"io/fs"
	"os"
	"syscall"

	"github.com/pfs/pfs/client/internal/paths"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/layout"
)

// An OpenOption changes how [Client.OpenFile] opens a file.
type OpenOption func(*opening)

// WithLayout gives the layout of the file, if the call creates it. Fields that
// are unset come from the file's folder. Like perm, it has no effect on a file
// that exists.
func WithLayout(l layout.Layout) OpenOption {
	return func(o *opening) { o.spec.Layout = &l }
}

// openFlags are the flags of a call of OpenFile.
type openFlags int

// knownFlags includes some that mean nothing here and do no harm.
const knownFlags = syscall.O_ACCMODE | os.O_APPEND | os.O_CREATE | os.O_EXCL | os.O_SYNC | os.O_TRUNC |
	syscall.O_DIRECT | syscall.O_DIRECTORY | syscall.O_NOFOLLOW | syscall.O_NOATIME | unnamedFlag |
	syscall.O_CLOEXEC | syscall.O_LARGEFILE | syscall.O_NOCTTY | syscall.O_NONBLOCK

func (f openFlags) has(flag int) bool { return int(f)&flag != 0 }
func (f openFlags) reads() bool       { return !f.has(os.O_WRONLY) }
func (f openFlags) writes() bool      { return f.has(os.O_WRONLY | os.O_RDWR) }

// An opening is a call of OpenFile.
type opening struct {
	flags openFlags
	spec  engine.Spec
}

func (o *opening) validate() error {
	switch f := o.flags; {
	case f&^openFlags(knownFlags) != 0:
		return invalid("the flags %#x are not supported", int(f)&^knownFlags)
	case f.has(os.O_WRONLY) && f.has(os.O_RDWR):
		return invalid("O_WRONLY and O_RDWR exclude each other")
	case f.has(os.O_TRUNC) && !f.writes():
		return invalid("O_TRUNC needs O_WRONLY or O_RDWR")
	case f.has(unnamedFlag) && (!f.writes() || f.has(os.O_CREATE|os.O_EXCL)):
		return invalid("O_TMPFILE needs O_WRONLY or O_RDWR, and neither O_CREATE nor O_EXCL")
	case f.has(os.O_CREATE) && f.has(syscall.O_DIRECTORY):
		return invalid("O_CREATE can't make a folder: use Mkdir")
	case o.spec.Layout != nil:
		return checkLayout(*o.spec.Layout)
	}
	return nil
}

// Open opens a file or folder for reading.
func (c *Client) Open(ctx context.Context, name string) (*File, error) {
	return c.OpenFile(ctx, name, os.O_RDONLY, 0)
}

// Create creates or truncates a file, and opens it for reading and writing. A new
// file has the mode 0o666, less the umask.
func (c *Client) Create(ctx context.Context, name string, opts ...OpenOption) (*File, error) {
	return c.OpenFile(ctx, name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o666, opts...)
}

// OpenFile opens a file or folder as [os.OpenFile] does. Besides the flags of
// package os it takes O_NOFOLLOW, O_NOATIME and O_DIRECTORY, and O_DIRECT, which turns
// off read-ahead and write-behind and needs no alignment. With O_TMPFILE, name is a
// folder, in which it makes a file that has no name until [File.Link].
//
// The context covers only the open: see [File.WithContext].
func (c *Client) OpenFile(ctx context.Context, name string, flag int, perm fs.FileMode, opts ...OpenOption) (*File, error) {
	o := &opening{flags: openFlags(flag), spec: c.user.spec(syscall.S_IFREG | permBits(perm))}
	for _, opt := range opts {
		opt(o)
	}
	if err := o.validate(); err != nil {
		return nil, pathError("open", name, err)
	}
	var h *handle
	err := c.paths.AtPlace(ctx, name, func(p *paths.Place) error {
		attr, created, err := o.find(ctx, p)
		if err != nil {
			return err
		}
		file, err := o.open(ctx, c.engine, attr)
		if err != nil {
			return err
		}
		h = newHandle(c, name, attr.Ino, file, o.flags)
		if file != nil {
			file.CountReads(h.atimeRule(), o.flags.reads() && !o.flags.has(os.O_TRUNC) && !created)
		} else if h.folder, err = c.engine.OpenFolder(ctx, attr.Ino); err != nil {
			return err
		}
		if o.flags.has(os.O_TRUNC) && !created {
			err = c.attrs.truncate(ctx, attr.Ino, file, 0)
		}
		if err == nil {
			err = c.handles.adopt(h)
		}
		if err != nil {
			_ = h.close() // nothing was written
		}
		return err
	})
	if err != nil {
		return nil, pathError("open", name, err)
	}
	return &File{h, context.Background()}, nil
}

// find returns the inode to open, which it makes if it must.
func (o *opening) find(ctx context.Context, p *paths.Place) (attr engine.Attr, created bool, err error) {
	if o.flags.has(unnamedFlag) {
		attr, err = p.CreateUnnamed(ctx, o.spec)
		return attr, err == nil, err
	}
	follow := !o.flags.has(syscall.O_NOFOLLOW)
	if o.flags.has(os.O_CREATE) {
		return p.FindOrCreate(ctx, o.spec, o.flags.has(os.O_EXCL), follow)
	}
	attr, err = p.Find(ctx, follow)
	return attr, false, err
}

// open returns nil for a folder.
func (o *opening) open(ctx context.Context, e *engine.Engine, attr engine.Attr) (*engine.File, error) {
	switch kind, flags := attr.Type(), o.flags; {
	case kind == syscall.S_IFDIR && (flags.writes() || flags.has(os.O_CREATE)):
		return nil, syscall.EISDIR
	case kind == syscall.S_IFDIR:
		return nil, nil
	case flags.has(syscall.O_DIRECTORY) && !flags.has(unnamedFlag):
		return nil, syscall.ENOTDIR
	case kind == syscall.S_IFLNK:
		return nil, syscall.ELOOP
	case kind != syscall.S_IFREG:
		return nil, errSpecial
	}
	return e.Open(ctx, attr.Ino, int(o.flags))
}
