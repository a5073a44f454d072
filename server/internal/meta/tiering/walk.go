package tiering

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
)

// walk visits the regular files that a folder's rule applies to, which leaves out the folders with rules of their own.
// It drops the rule if the folder has been deleted. It must be called without the lock.
func (rs *Rules) walk(ctx context.Context, top uint64, visit func(*wire.Inode)) error {
	ruled := map[uint64]bool{}
	var dir *wire.Inode
	err := rs.files.Run(ctx, 0, func(tx *files.Tx) (err error) {
		for folder := range rs.byFolder {
			ruled[folder] = true
		}
		if dir, err = tx.Inodes.GetOrNil(top); dir == nil && err == nil {
			rs.drop(tx.Tx, top)
		}
		return err
	})
	if err != nil || dir.GetNlink() == 0 {
		return err
	}
	var folders inodes.FolderQueue
	for next := top; next != 0 && err == nil; next = folders.Next() {
		err = rs.files.Inodes.EachStoredPage(ctx, next, func(entries []*wire.Entry) error {
			for _, e := range entries {
				if e.Type == syscall.S_IFDIR && !ruled[e.Ino] {
					folders.Add(e.Ino)
				} else if e.Type == syscall.S_IFREG {
					if err := rs.visitFile(next, e.Ino, visit); err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	return err
}

// visitFile takes a file with several names only by its latest, so that no two rules pass it back and forth.
func (rs *Rules) visitFile(dir, ino uint64, visit func(*wire.Inode)) error {
	n, err := rs.files.Inodes.Stored(ino)
	if records.IsDamaged(err) {
		return nil // fsck reports it
	}
	if err == nil && n != nil && (n.Nlink == 1 || n.Parent == dir) {
		visit(n)
	}
	return err
}
