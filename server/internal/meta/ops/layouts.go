package ops

import (
	"cmp"
	"math"
	"slices"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
)

// layoutOfNew returns the layout and groups of an inode that is about to be made in dir.
func (s *Service) layoutOfNew(tx *files.Tx, dir *wire.Inode, req *wire.CreateRequest, ino uint64) (*wire.Layout, []uint32, error) {
	wanted := dir.Layout.Value()
	if req.Layout != nil {
		asked := req.Layout.Value()
		asked.MinCopies = cmp.Or(asked.MinCopies, int(tx.Call.MinCopiesHints().MinimumOf(req)))
		if len(req.Name.GetName()) == 0 {
			asked = tx.Call.PoolHints().ForUnnamed(dir.Ino, asked)
		}
		wanted = s.over(asked, wanted)
		if err := s.Cluster.CheckLayout(asked, wanted); err != nil {
			return nil, nil, err
		}
	}
	switch req.Mode & syscall.S_IFMT {
	case syscall.S_IFREG:
		return s.Cluster.Place(tx.Tx, wanted, ino)
	case syscall.S_IFDIR:
		if req.Layout != nil || dir.Layout != nil {
			return s.folderLayout(wanted), nil, nil
		}
	}
	return nil, nil, nil
}

// over is [layout.Layout.Over], but knows the pool that a list of servers implies. So the list stays only if that pool is named.
func (s *Service) over(asked, base layout.Layout) layout.Layout {
	if asked.Pool != "" && len(base.Servers) > 0 {
		base.Pool = s.Cluster.PoolOf(base)
	}
	return asked.Over(base)
}

// folderLayout returns what a folder stores. A minimum of one copy is none. The default pool is
// kept by name where the format allows, since a migration gives files only what their folder sets.
func (s *Service) folderLayout(l layout.Layout) *wire.Layout {
	if l.MinCopies == 1 {
		l.MinCopies = 0
	}
	if !wire.Spills(l) {
		l.Spill = ""
	}
	if s.Cluster.Super().Format < wire.PoolsFormat {
		l.Pool = ""
	}
	l.Durable = storedDurability(l.Durable)
	return wire.FromLayout(l)
}

func (s *Service) setLayout(tx *files.Tx, req *wire.SetLayoutRequest) (*wire.ChangeReply, error) {
	n, err := tx.Inodes.Get(req.Ino)
	if err != nil {
		return nil, err
	}
	if !n.IsDir() && !n.IsRegular() {
		return nil, wire.Errorf(syscall.EINVAL, "only files and folders have layouts")
	}
	if err := namespace.CheckUnflagged(n); err != nil {
		return nil, err
	}
	asked, kept := req.Layout.Value(), n.Layout.Value()
	if req.Replace {
		// A client that knows of the minimum and the durability states them. One that doesn't
		// can't mean to unset them.
		if kept = (layout.Layout{Durable: kept.Durable}); asked.MinCopies == 0 {
			kept.MinCopies = int(n.Layout.GetMinCopies())
		}
		if tx.Call.OfFirstRelease() {
			kept.Pool, kept.Spill = n.Layout.Value().Pool, n.Layout.Value().Spill
		}
	}
	if n.Unnamed {
		asked = tx.Call.PoolHints().ForLayoutOf(n.Ino, asked)
	}
	merged := s.over(asked, kept)
	checked := merged
	if namesOnlyDurability(req) {
		checked = asked // the cluster may have become too small for the other fields
	}
	if err := cmp.Or(
		s.Cluster.CheckLayout(s.changes(n, asked, req.Replace), checked),
		checkFewerCopies(tx, n, merged, req, tx.Call.OfMount()),
		checkLessDurable(tx, n, merged, req),
	); err != nil {
		return nil, err
	}
	if err := tx.Call.RecallInode(n); err != nil {
		return nil, err
	}
	if n.IsDir() {
		n.Layout = s.folderLayout(merged)
	} else if err := s.placeAgain(tx, n, merged); err != nil {
		return nil, err
	}
	tx.Inodes.Touch(n)
	return &wire.ChangeReply{Subject: s.Views.Free(tx, n, false)}, nil
}

// changes leaves out of asked the stripe count that an inode has already, and which the cluster
// may have become too small for. So it does with the servers and the spill that a replacement only repeats.
func (s *Service) changes(n *wire.Inode, asked layout.Layout, replace bool) layout.Layout {
	if asked.Validate() != nil {
		return asked
	}
	stored := n.Layout.Value()
	if n.IsRegular() {
		stored.Servers = s.primaries(n)
	}
	if asked.StripeCount == cmp.Or(stored.StripeCount, len(stored.Servers)) {
		asked.StripeCount = 0
	}
	if replace && slices.Equal(asked.Servers, stored.Servers) {
		asked.Servers = nil
	}
	if replace && asked.Spill == stored.Spill {
		asked.Spill = ""
	}
	return asked
}

func (s *Service) primaries(n *wire.Inode) []layout.ServerID {
	servers := make([]layout.ServerID, len(n.Groups))
	for i, group := range n.Groups {
		servers[i] = layout.ServerID(s.Cluster.PrimaryOf(group))
	}
	return servers
}

// placeAgain gives a file another layout. It keeps its servers if it can. The durability
// moves no data, so a written file may change that.
func (s *Service) placeAgain(tx *files.Tx, n *wire.Inode, wanted layout.Layout) error {
	current, inPlace := s.primaries(n), withDurability(n.Layout, wanted.Durable)
	written := n.Size > 0 || inodes.HasObjects(n)
	keepsPool := wire.StoredPool(wanted.Pool) == n.Layout.GetPool() && (written || !wire.Spills(wanted))
	keepsServers := len(wanted.Servers) == 0 && keepsPool || slices.Equal(wanted.Servers, current)
	if same, err := wanted.Resolve(math.MaxInt); err == nil && keepsServers && wanted.StripeCount == len(current) {
		if same.Servers = nil; proto.Equal(wire.FromLayout(same), inPlace) {
			n.Layout = inPlace
			return nil
		}
	}
	// After a drain two objects may be on one server, which a list can't say. And a server that has
	// changed pools must not take the file along.
	listed := layout.Layout{Servers: current}
	if keepsServers && wanted.StripeCount == len(current) && listed.Validate() == nil && s.Cluster.PoolOf(listed) == n.InPool() {
		wanted.Servers = current
	}
	placed, groups, err := s.Cluster.Place(tx.Tx, wanted, n.Ino)
	switch {
	case err != nil:
		return err
	case proto.Equal(placed, inPlace) && slices.Equal(wanted.Servers, current):
		n.Layout = inPlace
		return nil
	case written:
		return wire.Errorf(syscall.ENOTEMPTY, "the file has been written, so its layout is fixed: set the layout on a new file or on its folder")
	}
	if err := s.Quotas.Enforcer.CheckPool(tx.Tx, n, placed.Pool, nil); err != nil {
		return err
	}
	n.Layout, n.Groups = placed, groups
	return nil
}
