package meta

import (
	"context"
	"slices"

	"github.com/pfs/pfs/internal/wire"
)

// A folderQueue has the folders that a walk has yet to list. It takes each once,
// so a walk ends however folders are moved meanwhile.
type folderQueue struct {
	seen map[uint64]struct{}
	left []uint64
}

func (q *folderQueue) add(dir uint64) {
	if q.seen == nil {
		q.seen = map[uint64]struct{}{}
	}
	if _, seen := q.seen[dir]; !seen {
		q.seen[dir], q.left = struct{}{}, append(q.left, dir)
	}
}

func (q *folderQueue) retry(dir uint64) { q.left = append(q.left, dir) }

// next returns 0 if no folder is left.
func (q *folderQueue) next() (dir uint64) {
	if last := len(q.left) - 1; last >= 0 {
		dir, q.left = q.left[last], q.left[:last]
	}
	return dir
}

// eachPage visits all entries that a folder has from the call until it returns, and maybe others.
func (s *Server) eachPage(ctx context.Context, dir uint64, visit func([]*wire.Entry) error) error {
	if err := s.await(s.journal.Newest()); err != nil {
		return err
	}
	for from := ""; ctx.Err() == nil; {
		var page []*wire.Entry
		err := scan(s, listTable.key(dir), from, func(key string, entry *wire.Entry) bool {
			page, from = append(page, entry), key+"\x00"
			return len(page) < pageEntries
		})
		if err == nil && len(page) > 0 {
			err = visit(page)
		}
		if err != nil || len(page) < pageEntries {
			return err
		}
	}
	return ctx.Err()
}

// storedInode reads an inode past the cache, which a walk would flush. It returns
// nil if there is none.
func (s *Server) storedInode(ino uint64) (*wire.Inode, error) {
	key, n := inodeTable.key(ino), new(wire.Inode)
	value, err := s.store.Get(key)
	if err != nil {
		return nil, s.fail(err)
	}
	if value == nil {
		return nil, nil
	}
	return n, decode(key, value, n)
}

// folderPath returns nil if the folder is removed or moved meanwhile.
func (s *Server) folderPath(ino uint64) ([]byte, error) {
	if ino == wire.RootIno {
		return []byte("/"), nil
	}
	var path []byte
	for ino != wire.RootIno {
		n, err := s.storedInode(ino)
		if n == nil || err != nil {
			return nil, err
		}
		var name []byte
		err = scan(s, listTable.key(n.Parent), "", func(_ string, entry *wire.Entry) bool {
			if entry.Ino == ino {
				name = entry.Name
			}
			return name == nil
		})
		if name == nil || len(path) > maxPath {
			return nil, err
		}
		path, ino = slices.Concat([]byte("/"), name, path), n.Parent
	}
	return path, nil
}
