package meta

import (
	"cmp"
	"slices"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// layoutOfNew returns the layout and groups of an inode about to be made in dir.
func (tx *txn) layoutOfNew(dir *wire.Inode, req *wire.CreateRequest) (*wire.Layout, []uint32, error) {
	wanted := dir.Layout.Value()
	if req.Layout != nil {
		wanted = req.Layout.Value().Over(wanted)
		if err := tx.checkLayout(req.Layout.Value(), wanted); err != nil {
			return nil, nil, err
		}
	}
	switch req.Mode & syscall.S_IFMT {
	case syscall.S_IFREG:
		return tx.place(wanted, tx.super.NextIno)
	case syscall.S_IFDIR:
		if req.Layout != nil || dir.Layout != nil {
			return wire.FromLayout(wanted), nil, nil
		}
	}
	return nil, nil, nil
}

// checkLayout refuses a layout that this cluster can't give. asked is the part
// of merged that the caller named.
func (tx *txn) checkLayout(asked, merged layout.Layout) error {
	if err := cmp.Or(asked.Validate(), merged.Validate()); err != nil {
		return wire.Errorf(syscall.EINVAL, "%v", err)
	}
	for _, id := range merged.Servers {
		if tx.cluster.servers[uint32(id)] == nil {
			return wire.Errorf(syscall.ENXIO, "there is no I/O server %d: pfs status lists them", id)
		}
	}
	if merged.Copies > 1 {
		return wire.Errorf(syscall.ENOTSUP, "this version keeps one copy of each file")
	}
	if _, err := merged.Resolve(len(tx.cluster.servers)); err != nil {
		return wire.Errorf(syscall.ERANGE, "%v", err)
	}
	return nil
}

// place resolves a layout and picks a group for each object.
func (tx *txn) place(wanted layout.Layout, ino uint64) (*wire.Layout, []uint32, error) {
	all := tx.cluster.spreadOut()
	if len(all) == 0 {
		return nil, nil, wire.Failf(wire.CodeUnavailable, "no I/O server has joined the cluster: start pfsd io")
	}
	servers := slices.DeleteFunc(slices.Clone(all), func(s *ioServer) bool { return !s.up(tx.now) })
	if len(wanted.Servers) == 0 && len(servers) > 0 {
		wanted.StripeCount = min(wanted.StripeCount, len(servers))
	}
	resolved, err := wanted.Resolve(len(servers))
	if err != nil {
		// Only the servers that are down can give this layout. Writes wait for them.
		servers = all
		if resolved, err = wanted.Resolve(len(servers)); err != nil {
			return nil, nil, wire.Errorf(syscall.ERANGE, "%v", err)
		}
	}
	groups, count := make([]uint32, resolved.StripeCount), uint64(len(servers))
	for i := range groups {
		server := servers[(ino+uint64(i))%count]
		if len(resolved.Servers) > 0 {
			server = tx.cluster.servers[uint32(resolved.Servers[i])]
		}
		groups[i] = server.groups[ino/count%uint64(len(server.groups))]
	}
	resolved.Servers = nil
	return wire.FromLayout(resolved), groups, nil
}

// spreadOut returns the servers so that neighbours are in different failure
// domains: the first of each domain, then the second of each, and so on.
func (c *cluster) spreadOut() []*ioServer {
	if c.spread == nil {
		c.spread = c.sorted()
		seen, rank := map[string]int{}, map[*ioServer]int{}
		for _, s := range c.spread {
			rank[s] = seen[s.record.Domain]
			seen[s.record.Domain]++
		}
		slices.SortStableFunc(c.spread, func(a, b *ioServer) int {
			return cmp.Or(cmp.Compare(rank[a], rank[b]), cmp.Compare(a.record.Domain, b.record.Domain))
		})
	}
	return c.spread
}

func (tx *txn) setLayout(req *wire.SetLayoutRequest) (*wire.ChangeReply, error) {
	n, err := tx.inode(req.Ino)
	if err != nil {
		return nil, err
	}
	if !n.IsDir() && !n.IsRegular() {
		return nil, wire.Errorf(syscall.EINVAL, "only files and folders have layouts")
	}
	asked := req.Layout.Value()
	merged := asked
	if !req.Replace {
		merged = asked.Over(n.Layout.Value())
	}
	if err := tx.checkLayout(asked, merged); err != nil {
		return nil, err
	}
	if err := tx.prepare(change{inode: n}); err != nil {
		return nil, err
	}
	if n.IsDir() {
		n.Layout = wire.FromLayout(merged)
	} else if err := tx.placeAgain(n, merged); err != nil {
		return nil, err
	}
	tx.touch(n)
	return &wire.ChangeReply{Subject: tx.view(n, false)}, nil
}

// placeAgain gives a file another layout. It keeps its servers if it can.
func (tx *txn) placeAgain(n *wire.Inode, wanted layout.Layout) error {
	current := make([]layout.ServerID, len(n.Groups))
	for i, group := range n.Groups {
		current[i] = layout.ServerID(tx.cluster.groups[group].Members[0])
	}
	if len(wanted.Servers) == 0 && wanted.StripeCount == len(current) {
		wanted.Servers = current
	}
	placed, groups, err := tx.place(wanted, n.Ino)
	switch {
	case err != nil:
		return err
	case proto.Equal(placed, n.Layout) && slices.Equal(wanted.Servers, current):
		return nil
	case n.Size > 0 || hasObjects(n):
		return wire.Errorf(syscall.ENOTEMPTY, "the file has been written, so its layout is fixed: set the layout on a new file or on its folder")
	}
	n.Layout, n.Groups = placed, groups
	return nil
}
