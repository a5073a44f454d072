package client

import (
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client/internal/paths"
)

// unnamedFlag is the part of O_TMPFILE that is not O_DIRECTORY.
const unnamedFlag = unix.O_TMPFILE &^ unix.O_DIRECTORY

// Link gives the file a name that must be free. A file that was opened with
// O_TMPFILE appears in one step that way, and is deleted if it is closed, or its
// process dies, without one.
func (f *File) Link(name string) error {
	c := f.h.client
	return f.h.call(f.ctx, "link", fileAccess, func() error {
		return c.paths.AtPlace(f.ctx, name, func(to *paths.Place) error {
			if err := to.TakesFile(f.ctx); err != nil {
				return err
			}
			_, err := c.engine.Link(f.ctx, f.h.ino, to.Entry())
			return err
		})
	})
}
