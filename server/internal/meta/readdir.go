package meta

import (
	"cmp"
	"context"
	"errors"
	"math"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// pageEntries bounds the entries of one reply, and pageViewBytes their inodes.
	pageEntries   = 512
	pageViewBytes = wire.MaxHeader / 2
)

// readDir scans the store with the lock let go. The page comes with leases only
// if the folder did not change meanwhile.
func (s *Server) readDir(ctx context.Context, req *wire.ReadDirRequest) (*wire.ReadDirReply, error) {
	before, err := serve(ctx, s, req, func(tx *txn, req *wire.ReadDirRequest) (*wire.Inode, error) { return tx.folder(req.Dir) })
	if err != nil {
		return nil, err
	}
	reply := &wire.ReadDirReply{Last: true}
	from := listTable.key(req.Dir, min(req.After, math.MaxInt64)+1)
	err = scan(s, listTable.key(req.Dir), from, func(_ string, entry *wire.Entry) bool {
		if reply.Last = len(reply.Entries) < int(min(cmp.Or(req.Limit, pageEntries), pageEntries)); reply.Last {
			reply.Entries = append(reply.Entries, entry)
		}
		return reply.Last
	})
	if err == nil {
		err = s.loadPage(reply, req.Data)
	}
	if err != nil {
		return nil, err
	}
	return serve(ctx, s, req, func(tx *txn, req *wire.ReadDirRequest) (*wire.ReadDirReply, error) {
		dir, err := tx.folder(req.Dir)
		if err != nil {
			return nil, err
		}
		reply.Newest = firstCookie + dir.Version
		if dir.Version == before.Version {
			reply.Dir = tx.view(dir, false)
			if tx.user == nil || tx.may(dir, execute) == nil {
				tx.addViews(reply.Entries, req.Data)
			}
		}
		return reply, nil
	})
}

// loadPage brings a page's inodes into the cache. With inline content, it ends
// the page where a reply would have no more room.
func (s *Server) loadPage(page *wire.ReadDirReply, withData bool) error {
	room := pageViewBytes * 3 / 4
	for i, entry := range page.Entries {
		if room < 0 {
			page.Entries, page.Last = page.Entries[:i], false
			break
		}
		err := s.load(inodeTable.key(entry.Ino))
		if key := dataTable.key(entry.Ino); withData && entry.Type == syscall.S_IFREG {
			err = errors.Join(err, s.load(key))
			data, _, _ := s.journal.Peek(key)
			room -= len(data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (tx *txn) addViews(entries []*wire.Entry, withData bool) {
	room := pageViewBytes
	for _, entry := range entries {
		// A client that gets no view looks the name up, and meets any error then.
		if n, err := tx.readInode(entry.Ino); err == nil && room > 0 {
			entry.View = tx.view(n, true)
			if withData && n.Inline && entry.View.Lease.Caches() && (tx.user == nil || tx.mustHave(n, read) == nil) {
				if data, err := tx.inlineData(n); err == nil {
					entry.View.Data = data
				}
			}
			room -= proto.Size(entry.View)
		}
	}
}
