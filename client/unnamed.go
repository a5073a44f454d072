package client

import (
	"context"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/engine"
)

// unnamedFlag is the part of O_TMPFILE that is not O_DIRECTORY.
const unnamedFlag = unix.O_TMPFILE &^ unix.O_DIRECTORY

// createUnnamed makes a file without a name in the folder that is at the place.
func (p *place) createUnnamed(ctx context.Context, spec engine.Spec) (engine.Attr, error) {
	folder, err := p.find(ctx, true)
	if err != nil {
		return folder, err
	}
	if folder.Type() != syscall.S_IFDIR {
		return folder, syscall.ENOTDIR
	}
	return p.engine.Create(ctx, engine.Name{Dir: folder.Ino}, spec)
}

// Link gives the file a name that must be free. A file that was opened with
// O_TMPFILE appears in one step that way, and is deleted if it is closed, or its
// process dies, without one.
func (f *File) Link(name string) error {
	c := f.h.client
	return f.h.call(f.ctx, "link", fileAccess, func() error {
		return c.atPlace(f.ctx, name, func(to *place) error {
			if err := to.takesFile(f.ctx); err != nil {
				return err
			}
			_, err := c.engine.Link(f.ctx, f.h.ino, to.entry())
			return err
		})
	})
}
