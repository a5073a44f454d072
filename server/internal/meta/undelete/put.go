package undelete

import (
	"cmp"
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/sessions"
	"github.com/pfs/pfs/server/internal/meta/trash"
)

var errGone = wire.Errorf(syscall.ENOENT, "it has just left the trash")

// preload brings into the cache what it takes to put entries back into their folder.
func (c *command) preload(f *folder, entries []entry) error {
	items, names := make([]trash.Item, len(entries)), make([]*wire.Entry, len(entries))
	for i, e := range entries {
		items[i], names[i] = e.Item, &wire.Entry{Name: e.Name, Ino: e.Ino}
	}
	return cmp.Or(c.Trash.Preload(items), c.Files.Inodes.PreloadPlaces(f.Ino, names))
}

// put gives an entry that was removed from one folder a free name in another, or in the same. If the entry
// is a folder, it returns that, still empty.
func (c *command) put(ctx context.Context, from *folder, e entry, into *folder, name []byte) (*folder, error) {
	switch {
	case !into.mayChange:
		return nil, wire.Errorf(syscall.EACCES, "you may not make a name in the folder that it would go to")
	case !c.owns(from, e) && !c.Rights.MayUnlink(namespace.Entry{Dir: from.Inode, Child: e.inode}):
		return nil, wire.Errorf(syscall.EPERM, "it is another user's, in a sticky folder, so it stays in the trash for its owner")
	}
	var ino uint64
	_, err := c.Files.Start(ctx, sessions.OfCommand, func(tx *files.Tx) error {
		// In the grace period it is not known who caches the folder.
		if err := cmp.Or(ctx.Err(), tx.Call.AwaitGrace()); err != nil {
			return err
		}
		if err := into.confirm(tx); err != nil {
			return err
		}
		if from != into {
			if err := from.confirm(tx); err != nil {
				return err
			}
		}
		n, err := c.attach(tx, e, into, name)
		ino = n.GetIno()
		return err
	})
	if err != nil {
		return nil, err
	}
	if c.next.Done++; !e.inode.IsDir() {
		return nil, nil
	}
	restored, err := c.open(ctx, &folder{parent: into, name: name, restored: true}, ino)
	if restored == nil || err != nil {
		return nil, cmp.Or(err, errChanged)
	}
	return restored, nil
}

// attach returns the inode that has the name afterwards.
func (c *command) attach(tx *files.Tx, e entry, into *folder, name []byte) (*wire.Inode, error) {
	if has, err := c.Trash.Has(tx, e.Item); !has {
		return nil, cmp.Or(err, errGone)
	}
	n, err := tx.Inodes.Get(e.Ino)
	if err != nil {
		return nil, err
	}
	if n.TrashLinks == 0 || n.Uid != e.inode.Uid {
		return nil, errGone
	}
	p, err := tx.Inodes.FindFree(&wire.Name{Dir: into.Ino, Name: name})
	if err != nil {
		return nil, err
	}
	tree, err := c.admit(tx, n, p)
	if err != nil {
		return nil, err
	}
	if n, err = revive(tx, n, p); err != nil {
		return nil, err
	}
	c.Trash.Take(tx, e.Item)
	// A folder that comes back gets the mtime that it had before it was emptied.
	undisturbed := into.restored && p.Dir.Mtime == into.Mtime
	if tx.Inodes.Attach(p, n); undisturbed {
		p.Dir.Mtime = e.FolderMtime
		tx.OnCommit(func() { into.Mtime = e.FolderMtime })
	}
	c.Quotas.Trees.AddToTree(tx.Inodes, n, tree)
	return n, nil
}

// admit holds an inode to the flags and the quotas of a place, and returns the tree that it will be in.
func (c *command) admit(tx *files.Tx, n *wire.Inode, p inodes.Place) (tree uint64, err error) {
	if err := namespace.CheckMutable(p.Dir); err != nil {
		return 0, err
	}
	if n.Nlink == 0 {
		tree, err = c.Quotas.Trees.TreeOfMove(tx.Inodes, p.Dir, p.Dir)
	} else if err = namespace.CheckLink(n); err == nil {
		tree, err = c.Quotas.Trees.TreeOfLink(tx.Inodes, n, p.Dir)
	}
	if err != nil {
		return 0, err
	}
	return tree, c.Quotas.Enforcer.CheckRestore(tx.Tx, n, tree)
}

// revive returns the inode that takes a place for one in the trash.
func revive(tx *files.Tx, n *wire.Inode, p inodes.Place) (*wire.Inode, error) {
	if !n.IsDir() {
		if err := tx.Call.Recall(sessions.Change{Inode: p.Dir}, sessions.Change{Inode: n}); err != nil {
			return nil, err
		}
		tx.Inodes.Relink(n)
		return n, nil
	}
	xattrs, err := tx.Inodes.Xattrs(n)
	if err == nil {
		err = tx.Call.RecallInode(p.Dir)
	}
	if err != nil {
		return nil, err
	}
	return tx.Inodes.Reincarnate(n, xattrs), nil
}
