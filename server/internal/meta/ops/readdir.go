package ops

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/access"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
)

// pageViewBytes bounds the inodes of one page of a listing.
const pageViewBytes = wire.MaxHeader / 2

// readDir scans the store without the lock. The page comes with leases only if the folder did
// not change meanwhile.
func (s *Service) readDir(ctx context.Context, req *wire.ReadDirRequest) (*wire.ReadDirReply, error) {
	before, err := serve(ctx, s, req, func(tx *files.Tx, req *wire.ReadDirRequest) (*wire.Inode, error) { return tx.Inodes.GetFolder(req.Dir) })
	if err != nil {
		return nil, err
	}
	reply, limit := &wire.ReadDirReply{Last: true}, int(min(cmp.Or(req.Limit, inodes.PageEntries), inodes.PageEntries))
	err = s.Files.Inodes.List(req.Dir, req.After, func(entry *wire.Entry) bool {
		if reply.Last = len(reply.Entries) < limit; reply.Last {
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
	return serve(ctx, s, req, func(tx *files.Tx, req *wire.ReadDirRequest) (*wire.ReadDirReply, error) {
		dir, err := tx.Inodes.GetFolder(req.Dir)
		if err != nil {
			return nil, err
		}
		reply.Newest = wire.FirstCookie + dir.Version
		switch {
		case dir.Version != before.Version:
		case req.ForRemoval && dir.Layout.DurableAtFsync() && s.Views.MayDelegate(tx, dir):
			if err := s.Views.ClearForRemoval(tx, dir, reply.Entries); err != nil {
				return nil, err
			}
			reply.Dir = s.Views.OfChanged(tx, dir, false)
			s.addViews(tx, reply.Entries, false, func(n *wire.Inode) *wire.View { return s.Views.Delegate(tx, n, tx.Call.Delegations().OfferSole, true) })
		default:
			reply.Dir = s.Views.Free(tx, dir, false)
			if access.Check(tx, dir, wire.RightExecute) == nil {
				s.addViews(tx, reply.Entries, req.Data, func(n *wire.Inode) *wire.View { return s.Views.Free(tx, n, true) })
			}
		}
		return reply, nil
	})
}

// preloadEntries are read from the store at once. That bounds the content that is read past the end of a page.
const preloadEntries = 64

// loadPage brings a page's inodes into the cache. With inline content, it ends the page where
// a reply would have no more room.
func (s *Service) loadPage(page *wire.ReadDirReply, withData bool) error {
	room := pageViewBytes * 3 / 4
	for i, entry := range page.Entries {
		if room < 0 {
			page.Entries, page.Last = page.Entries[:i], false
			break
		}
		if i%preloadEntries == 0 {
			if err := s.Files.Inodes.Preload(page.Entries[i:min(i+preloadEntries, len(page.Entries))], withData); err != nil {
				return err
			}
		}
		if withData {
			room -= s.Files.Inodes.CachedDataSize(entry.Ino)
		}
	}
	return nil
}

func (s *Service) addViews(tx *files.Tx, entries []*wire.Entry, withData bool, view func(*wire.Inode) *wire.View) {
	room := pageViewBytes
	for _, entry := range entries {
		// A client that gets no view looks the name up, and meets any error then.
		n, err := tx.Inodes.Read(entry.Ino)
		if err != nil || room <= 0 {
			continue
		}
		entry.View = view(n)
		if withData && n.Inline && entry.View.Lease.Caches() && access.MayRead(tx, n) {
			if data, err := tx.Inodes.InlineData(n); err == nil {
				entry.View.Data = data
			}
		}
		room -= proto.Size(entry.View)
	}
}
