package history

import (
	"errors"
	"path"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
)

// PathIn returns the path from the root at which a snapshot shows an inode, or that of the snapshot
// itself if the rest is not known. It must be called without the lock.
func (c *Catalog) PathIn(table *inodes.Table, s *records.Snapshot, ino uint64) ([]byte, error) {
	folder, err := table.FolderPath(s.Folder)
	if folder == nil {
		return nil, err
	}
	below, err := c.At(s.Id).pathFrom(s.Folder, ino)
	if errors.Is(err, syscall.ESTALE) {
		below, err = "", nil
	}
	return []byte(path.Join(string(folder), wire.SnapshotsEntry, string(s.Name), below)), err
}

// pathFrom fails with ESTALE if the parents of an inode don't lead to the folder.
func (m Moment) pathFrom(folder, ino uint64) (below string, _ error) {
	n, _, err := m.Inode(ino)
	for err == nil && n.Ino != folder {
		var name []byte
		child := n.Ino
		if n, _, err = m.Inode(n.Parent); err == nil {
			err = m.Each(n, func(e *wire.Entry) error {
				if e.Ino == child {
					name = e.Name
				}
				return nil
			})
		}
		if below = path.Join(string(name), below); err == nil && (name == nil || len(below) > inodes.MaxPath) {
			err = syscall.ESTALE
		}
	}
	return below, err
}
