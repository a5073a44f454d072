package meta

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// A pathFinder finds paths for many inodes at once. It lists each folder on the way
// about once, and all folders only for a file whose inode does not know its own.
type pathFinder struct {
	server *Server
	// links has an entry for each inode that was looked for. That of one without a name is zero.
	links map[uint64]link
}

type link struct {
	dir  uint64
	name string
}

func newPathFinder(s *Server) *pathFinder { return &pathFinder{server: s, links: map[uint64]link{}} }

// find looks for the inodes, and then for their folders, up to the root.
func (f *pathFinder) find(ctx context.Context, inos []uint64) error {
	for len(inos) > 0 {
		byFolder := map[uint64]map[uint64]bool{}
		for _, ino := range inos {
			if _, known := f.links[ino]; known || ino == wire.RootIno || ino == 0 {
				continue
			}
			n, err := f.server.storedInode(ino)
			if err != nil && wire.CodeOf(err) != wire.Code(syscall.EIO) {
				return err
			}
			if f.links[ino] = (link{}); n.GetNlink() > 0 {
				if byFolder[n.Parent] == nil {
					byFolder[n.Parent] = map[uint64]bool{}
				}
				byFolder[n.Parent][ino] = true
			}
		}
		inos = nil
		anywhere := map[uint64]bool{}
		for dir, wanted := range byFolder {
			if err := f.search(ctx, listTable.key(dir), wanted, &inos); err != nil {
				return err
			}
			maps.Copy(anywhere, wanted)
		}
		if err := f.search(ctx, listTable.key(), anywhere, &inos); err != nil {
			return err
		}
	}
	return nil
}

// search takes out of wanted the inodes that entries with that prefix lead to, and adds their folders to dirs.
func (f *pathFinder) search(ctx context.Context, prefix string, wanted map[uint64]bool, dirs *[]uint64) error {
	if len(wanted) == 0 {
		return nil
	}
	err := f.server.store.Scan(prefix, prefixEnd(prefix), func(key string, value []byte) bool {
		if entry := new(wire.Entry); len(key) == len(listTable.key(0, 0)) && decode(key, value, entry) == nil && wanted[entry.Ino] {
			delete(wanted, entry.Ino)
			f.links[entry.Ino], *dirs = link{keyNumber(key, 0), string(entry.Name)}, append(*dirs, keyNumber(key, 0))
		}
		return len(wanted) > 0 && ctx.Err() == nil
	})
	if err != nil {
		err = f.server.fail(err)
	}
	return cmp.Or(err, ctx.Err())
}

// path returns nil if no path to the file was found.
func (f *pathFinder) path(ino uint64) (path []byte) {
	for ; ino != wire.RootIno; ino = f.links[ino].dir {
		if f.links[ino].dir == 0 || len(path) > maxPath {
			return nil
		}
		path = slices.Concat([]byte("/"+f.links[ino].name), path)
	}
	return path
}

// findPaths answers a request for the paths of files, with as many as fit in a reply.
func findPaths(ctx context.Context, s *Server, req *wire.PathsRequest) (*wire.PathsReply, error) {
	f := newPathFinder(s)
	if err := f.find(ctx, req.Inos); err != nil {
		return nil, err
	}
	reply, room := &wire.PathsReply{}, wire.MaxHeader/2
	for _, ino := range req.Inos {
		path := f.path(ino)
		if room -= len(path) + 4; room < 0 && len(reply.Paths) > 0 {
			break
		}
		reply.Paths = append(reply.Paths, path)
	}
	return reply, nil
}
