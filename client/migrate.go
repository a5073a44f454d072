package client

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/client/internal/paths"
	"github.com/pfs/pfs/layout"
)

// Migrate gives an existing file the fields that l has, and keeps the others. If
// l has none, it takes those that the file's folder sets. It reports whether the
// file had to be changed, which is not so if it had that layout already. The file
// is copied, unless only its durability changes.
// A stripe count that l does not name is lowered if the pool is too
// small for it. With a user key, only the file's owner may migrate it.
//
// The file keeps its inode number, times and holes, and programs that have it
// open carry on. It takes its space twice until the copy is durable. If it is
// written again and again meanwhile, it stays as it was, and the error matches EBUSY.
func (c *Client) Migrate(ctx context.Context, name string, l layout.Layout) (copied bool, err error) {
	if err := checkLayout(l); err != nil {
		return false, pathError("migrate", name, err)
	}
	err = c.paths.AtPlace(ctx, name, func(p *paths.Place) error {
		attr, err := p.Find(ctx, true)
		switch {
		case err != nil:
			return err
		case attr.Type() == syscall.S_IFDIR:
			return syscall.EISDIR
		case attr.Type() != syscall.S_IFREG:
			return invalid("only regular files can be migrated")
		}
		copied, err = c.engine.Layouts.Migrate(ctx, p.Entry().Dir, attr.Ino, l)
		return err
	})
	return copied, pathError("migrate", name, err)
}
