package placement

import (
	"cmp"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// Files with parity are kept in sets of groups. Each group has one copy, and those of a set keep apart from each
// other as the copies of one group do. Two share a server only while the pool has too few.
//
// What one group of a set lacks can be computed from the others. So it may go on with an empty server when its own
// stays away, which no other group does. That counts as a loss, and the audit finds what there is to rebuild.

// CheckSet fails unless a pool has the servers for files with that parity.
func (c *Cluster) CheckSet(name layout.Pool, scheme layout.Parity) error {
	in, err := c.arranged().pools.find(name)
	if err != nil || len(in.spread) >= scheme.Objects() {
		return err
	}
	return wire.Errorf(syscall.ERANGE, "parity %v needs %d I/O servers, but %s has %d: use a narrower one or add servers", scheme, scheme.Objects(), c.describe(in), len(in.spread))
}

func (c *Cluster) describe(in *pool) string {
	if len(c.arranged().pools.named) == 1 {
		return "the cluster"
	}
	return "pool " + string(in.name)
}

// PlaceSet returns the groups for a file with parity, each on a server of its own that is up. It may make them.
func (c *Cluster) PlaceSet(name layout.Pool, scheme layout.Parity, ino uint64, now time.Time) ([]uint32, error) {
	if err := c.CheckSet(name, scheme); err != nil {
		return nil, err
	}
	x, p := c.arranged(), c.picker()
	in := x.pools.named[name]
	var alike []set
	for _, first := range slices.Sorted(maps.Keys(x.sets)) {
		if s := x.sets[first]; s[0].InPool() == name && s[0].Set.Scheme() == scheme {
			alike = append(alike, s)
		}
	}
	// With several sets on each server, its data moves in parts, and many servers share in rebuilding it.
	enough := len(alike)*scheme.Objects() >= cmp.Or(c.GroupsPerHome, groupsPerHome)*len(in.spread)
	for _, worst := range []crowding{diskRoomy, diskLow} {
		fit := slices.DeleteFunc(slices.Clone(in.spread), func(s *Server) bool { return !s.Up(now) || p.down(s, now) || s.crowding() > worst })
		if len(fit) < scheme.Objects() {
			continue
		}
		usable := slices.DeleteFunc(slices.Clone(alike), func(s set) bool { return !s.liesOn(fit) })
		if len(usable) == 0 || !enough {
			return c.makeSet(in, scheme, fit, len(alike)), nil
		}
		// Files that are converted in turn often have evenly spaced numbers.
		return usable[(ino*0x9e3779b97f4a7c15>>32)%uint64(len(usable))].ids(), nil
	}
	if up := slices.DeleteFunc(slices.Clone(in.spread), func(s *Server) bool { return !s.Up(now) || p.down(s, now) }); len(up) < scheme.Objects() {
		return nil, wire.Errorf(syscall.EHOSTDOWN, "parity %v needs %d I/O servers, but only %d of %s are up: see pfs status", scheme, scheme.Objects(), len(up), c.describe(in))
	}
	return nil, wire.Errorf(syscall.ENOSPC, "parity %v needs %d I/O servers, but too many of %s are nearly full: see pfs df", scheme, scheme.Objects(), c.describe(in))
}

// makeSet takes the servers that are furthest apart. With each turn, others of them get the parity, which is seldom read.
func (c *Cluster) makeSet(in *pool, scheme layout.Parity, fit []*Server, turn int) (ids []uint32) {
	load, chosen := c.arranged().load, []uint32{}
	for range scheme.Objects() {
		chosen = append(chosen, slices.MinFunc(fit, func(a, b *Server) int {
			return cmp.Or(in.domains.nearnessOf(a.Id, chosen).compare(in.domains.nearnessOf(b.Id, chosen)), load[a.Id]-load[b.Id])
		}).Id)
	}
	record := &wire.ParitySet{First: c.state.NextGroup, Data: uint32(scheme.Data), Parity: uint32(scheme.Redundant)}
	for i := range chosen {
		server := chosen[(i+turn)%len(chosen)]
		c.putGroup(&wire.Group{Id: c.state.NextGroup, Epoch: 1, Copies: 1, Home: server, Members: []uint32{server}, Pool: wire.StoredPool(in.name), Set: record})
		ids = append(ids, c.state.NextGroup)
		c.state.NextGroup++
	}
	return ids
}

// A set has its groups in order.
type set []*wire.Group

func (s set) ids() (ids []uint32) {
	for _, g := range s {
		ids = append(ids, g.Id)
	}
	return ids
}

// liesOn reports whether each group is served by another of those servers.
func (s set) liesOn(servers []*Server) bool {
	left := slices.Clone(servers)
	for _, g := range s {
		at := slices.IndexFunc(left, func(server *Server) bool { return server.Id == g.Primary() })
		if at < 0 || g.Salvager != 0 {
			return false
		}
		left = slices.Delete(left, at, at+1)
	}
	return true
}

// siblings returns the other groups of a group's set, or none if it is in no set.
func (x *index) siblings(g *wire.Group) set {
	if g.Set == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(x.sets[g.Set.First]), func(other *wire.Group) bool { return other.Id == g.Id })
}

func (s set) holders() (servers []uint32) {
	for _, g := range s {
		servers = append(servers, g.Holders()...)
	}
	return servers
}

// inMotion reports whether some group is on its way to another server.
func (s set) inMotion() bool {
	return slices.ContainsFunc(s, func(g *wire.Group) bool { return len(g.Members)+len(g.Joiners) > 1 })
}
