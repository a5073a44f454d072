package copier

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"syscall"
	"time"

	"github.com/pfs/pfs/layout"
)

// An FS is [Local] or a [Cluster]. Its exported methods are those of client.Client.
type FS interface {
	Stat(ctx context.Context, name string) (fs.FileInfo, error)
	Lstat(ctx context.Context, name string) (fs.FileInfo, error)
	ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error)
	Readlink(ctx context.Context, name string) (string, error)
	Mkdir(ctx context.Context, name string, perm fs.FileMode) error
	Mknod(ctx context.Context, name string, mode fs.FileMode, dev uint64) error
	Symlink(ctx context.Context, target, name string) error
	Rename(ctx context.Context, oldName, newName string) error
	Remove(ctx context.Context, name string) error
	Chmod(ctx context.Context, name string, mode fs.FileMode) error
	Lchown(ctx context.Context, name string, uid, gid int) error
	Lchtimes(ctx context.Context, name string, atime, mtime time.Time) error

	// open returns a file whose reads end with ctx.
	open(ctx context.Context, name string) (reader, error)
	mayWrite(ctx context.Context, name string) error
	// createTemp makes a temporary file that is to be named p, in place of old unless that is nil.
	createTemp(ctx context.Context, p Path, perm fs.FileMode, old fs.FileInfo) (tempFile, error)
	// settle makes a folder durable after a last change, which may lock the user out of it.
	settle(ctx context.Context, folder string, change func() error) error
}

type reader interface {
	fs.File
	io.ReaderAt
	io.Seeker
}

// A tempFile is a file that is gone at Close unless it has been linked.
type tempFile interface {
	inode
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
	link(ctx context.Context, name string) error
}

// keepLayout has apply give a temporary file the layout of the file that it replaces, as
// writing over that file would. Its servers count only if it is still empty, as pfs
// layout set leaves it: since an older one was made, they may have gone.
func keepLayout(l layout.Layout, old fs.FileInfo, apply func(layout.Layout) error) error {
	if l.Spill == "" {
		// The temporary file must not take its folder's minimum, durability or pools. An older mount refuses those keys.
		stated := l
		stated.MinCopies, stated.Durable = max(l.MinCopies, 1), cmp.Or(l.Durable, layout.DurableAtClose)
		stated.Pool, stated.Spill = cmp.Or(l.Pool, layout.DefaultPool), layout.NoSpill
		if err := keepLayout(stated, old, apply); !errors.Is(err, syscall.EINVAL) {
			return err
		}
	}
	if old.Size() == 0 && l.Validate() == nil { // a list that names a server twice can't be set
		if err := apply(l); !errors.Is(err, syscall.ENXIO) && !errors.Is(err, syscall.ERANGE) {
			return err
		}
	}
	l.Servers = nil
	if err := apply(l); !errors.Is(err, syscall.ERANGE) {
		return err
	}
	l.StripeCount = 0
	return apply(l)
}
