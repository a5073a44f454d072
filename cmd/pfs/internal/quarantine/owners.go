package quarantine

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// An Owned is an entry with what the namespace says of it.
type Owned struct {
	Entry
	Ownership wire.Ownership
	// Ino is the live file's inode, or else the one that the object was made for.
	Ino uint64
	// Path is empty unless the file is live and has a name.
	Path string
}

// Owners returns the survey's entries with their files.
func (s *Survey) Owners(ctx context.Context) ([]Owned, error) {
	owned, byGroup := make([]Owned, len(s.Entries)), map[uint32][]*Owned{}
	for i, e := range s.Entries {
		owned[i] = Owned{Entry: e, Ino: wire.InodeOfName(e.Key.Ino)}
		byGroup[e.Key.Group] = append(byGroup[e.Key.Group], &owned[i])
	}
	live := map[uint64][]*Owned{}
	for group, all := range byGroup {
		for part := range slices.Chunk(all, batch) {
			req := &wire.OwnersRequest{Group: group}
			for _, o := range part {
				req.Objects = append(req.Objects, o.Key.Object())
			}
			reply, err := rpc.Call(ctx, s.meta, wire.Owners, req)
			if err != nil {
				return nil, err
			}
			for i, owner := range reply.Owners[:min(len(reply.Owners), len(part))] {
				if part[i].Ownership = owner.Ownership; owner.Ownership == wire.Ownership_OWNERSHIP_LIVE {
					part[i].Ino, live[owner.Ino] = owner.Ino, append(live[owner.Ino], part[i])
				}
			}
		}
	}
	return owned, s.addPaths(ctx, live)
}

func (s *Survey) addPaths(ctx context.Context, live map[uint64][]*Owned) error {
	for inos := slices.Sorted(maps.Keys(live)); len(inos) > 0; {
		req := &wire.PathsRequest{Inos: inos[:min(len(inos), 16*batch)]}
		reply, err := rpc.Call(ctx, s.meta, wire.FindPaths, req)
		if err != nil {
			return err
		}
		if len(reply.Paths) == 0 || len(reply.Paths) > len(req.Inos) {
			return fmt.Errorf("the metadata server sent %d paths for %d inodes", len(reply.Paths), len(req.Inos))
		}
		for i, path := range reply.Paths {
			for _, o := range live[inos[i]] {
				o.Path = string(path)
			}
		}
		inos = inos[len(reply.Paths):]
	}
	return nil
}
