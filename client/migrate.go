package client

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/client/internal/paths"
	"github.com/pfs/pfs/internal/wire"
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
// It matches EHOSTDOWN if the file would lose a current copy that its new layout asks
// for, and ENOSPC if it does not fit in another pool.
//
// A file with parity keeps that unless l has Copies, and takes nothing but its durability from its folder.
func (c *Client) Migrate(ctx context.Context, name string, l layout.Layout) (copied bool, err error) {
	if err := checkLayout(l); err != nil {
		return false, pathError("migrate", name, err)
	}
	err = c.migrate(ctx, name, func(dir, ino uint64) (err error) {
		copied, err = c.engine.Layouts.Migrate(ctx, dir, ino, l)
		return err
	})
	return copied, err
}

// A ParityResult says what [Client.MigrateToParity] has done with a file.
type ParityResult struct {
	// Changed is false if the file was as it should be already.
	Changed bool
	// TooSmall is set if parity would save nothing. The file then has at least the copies of [layout.Parity.Copies].
	TooSmall bool
}

// MigrateToParity is [Client.Migrate] for a file at rest, which it gives parity in place of copies. Of
// the fields of l, only Pool, StripeSize and Durable may be set. The servers do the work, and finish it
// even if ctx ends. The next write gives the file copies again, and has to wait for those.
//
// The error matches ERANGE if the pool has too few servers, and EHOSTDOWN if too few are up.
func (c *Client) MigrateToParity(ctx context.Context, name string, p layout.Parity, l layout.Layout) (result ParityResult, err error) {
	if err := wire.CheckParityFields(p, l); err != nil {
		return result, pathError("migrate", name, invalid("%v", err))
	}
	err = c.migrate(ctx, name, func(dir, ino uint64) (err error) {
		result.Changed, result.TooSmall, err = c.engine.Layouts.MigrateToParity(ctx, dir, ino, p, l)
		return err
	})
	return result, err
}

// migrate finds a regular file and its folder.
func (c *Client) migrate(ctx context.Context, name string, do func(dir, ino uint64) error) error {
	err := c.paths.AtPlace(ctx, name, func(p *paths.Place) error {
		attr, err := p.Find(ctx, true)
		switch {
		case err != nil:
			return err
		case attr.Type() == syscall.S_IFDIR:
			return syscall.EISDIR
		case attr.Type() != syscall.S_IFREG:
			return invalid("only regular files can be migrated")
		}
		return do(p.Entry().Dir, attr.Ino)
	})
	return pathError("migrate", name, err)
}
