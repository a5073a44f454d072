package undelete

import (
	"cmp"
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
)

var (
	errNoFolder  = wire.Errorf(syscall.ENOENT, "there is no folder at this path")
	errNotOwner  = wire.Errorf(syscall.EPERM, "only the folder's owner or root may set its trash")
	errTurnedOff = wire.Errorf(syscall.EPERM, "the trash is off here, and only an admin may turn it on")
)

// set sets for how long the folder at a path keeps what is removed below it from now on.
func (c *command) set(ctx context.Context, names [][]byte, asked *wire.TrashSet) error {
	f, left, err := c.descend(ctx, names)
	switch {
	case err != nil:
		return err
	case len(left) > 0:
		return errNoFolder
	case !c.Rights.Owns(f.Inode):
		return errNotOwner
	}
	return c.Files.Run(ctx, 0, func(tx *files.Tx) error {
		if c.Files.Cluster.Super().Format < wire.TrashFormat {
			return wire.ErrTrashFormat
		}
		dir, err := tx.Inodes.GetFolder(f.Ino)
		if err != nil {
			return err
		}
		if err := cmp.Or(f.confirm(tx), namespace.CheckMutable(dir)); err != nil {
			return err
		}
		keep, err := c.inheritedBy(tx, dir)
		if own, _ := dir.OwnKeep(); err == nil && asked.GetKeep() > 0 && keep == 0 && own == 0 {
			err = c.mustBeAdmin(tx)
		}
		if err != nil {
			return err
		}
		var stored uint32
		if asked.Keep != nil {
			keep = wire.Keep(*asked.Keep)
			stored = keep.Stored()
		}
		tx.Inodes.SetTrashKeep(dir, stored)
		c.next.Keep = new(uint32(keep))
		return nil
	})
}

func (c *command) inheritedBy(tx *files.Tx, dir *wire.Inode) (wire.Keep, error) {
	if dir.Ino == wire.RootIno {
		return 0, nil
	}
	parent, err := tx.Inodes.Read(dir.Parent)
	if err != nil {
		return 0, err
	}
	return c.Trash.KeepOf(tx, parent)
}

// mustBeAdmin takes whoever may act as the owner of the root folder for an admin.
func (c *command) mustBeAdmin(tx *files.Tx) error {
	root, err := tx.Inodes.Read(wire.RootIno)
	if err == nil && !c.Rights.Owns(root) {
		err = errTurnedOff
	}
	return err
}
