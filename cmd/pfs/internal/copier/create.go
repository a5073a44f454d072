package copier

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// A Writer fills a temporary file, which has no name yet.
type Writer interface {
	io.WriterAt
	Truncate(size int64) error
}

// Create makes a file with the mode of another, and for root its owner. It gets its
// name, durably, only if fill succeeds, and never in place of anything. It makes do with
// fewer servers than its folder asks for, since one may just have been lost.
func (p Path) Create(ctx context.Context, like fs.FileInfo, fill func(Writer) error) (err error) {
	if _, err := p.lstat(ctx); !errors.Is(err, fs.ErrNotExist) {
		return p.unwritable(cmp.Or[error](err, syscall.EEXIST))
	}
	out, err := p.FS.createTemp(ctx, p, 0o600, nil)
	if c, ok := p.FS.(cluster); ok && errors.Is(err, syscall.ERANGE) {
		out, err = c.createNarrowTemp(ctx, p, 0o600)
	}
	if err != nil {
		return p.unwritable(err)
	}
	defer func() { err = cmp.Or(err, p.unwritable(out.Close())) }()
	if err := fill(out); err != nil {
		return err
	}
	attributes := p.failure(notKept, keepRights(out, like))
	if err = out.Sync(); err == nil {
		err = p.FS.settle(ctx, p.parent().Name, func() error {
			if d, ok := out.(*localTemp); ok && d.spare != "" {
				return os.Link(d.spare, p.Name) // since a rename would replace
			}
			return out.link(ctx, p.Name)
		})
	}
	return cmp.Or(p.unwritable(err), attributes)
}
