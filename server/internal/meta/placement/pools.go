package placement

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A pool is the servers among which copies are placed. It is part of an [index].
//
// Each group is of one pool for good, and is only ever given servers of that pool. A server that
// changes pools becomes a stray in the groups that it holds. It stays a member like any other
// until a server of the pool has taken its place, so the change costs no copy.
//
// Groups are never deleted, so they outlive a pool that has lost its last active server. They may then
// use any server. Otherwise they could neither heal nor be drained.
type pool struct {
	name layout.Pool // empty for the one that stands for all servers
	// spread has the active servers, with neighbours in different failure domains:
	// the first of each domain, then the second of each, and so on.
	spread  []*Server
	domains *domains
}

func newPool(name layout.Pool, all roster, servers []*Server) *pool {
	active := slices.DeleteFunc(slices.Clone(servers), func(s *Server) bool { return !s.Active() })
	return &pool{name: name, spread: active, domains: interleave(all, active)}
}

// has reports whether a server is in the pool, whatever its role.
func (p *pool) has(s *Server) bool { return p.name == "" || s.InPool() == p.name }

// takesAll reports whether all servers of a list are in the pool, and take new files.
func (p *pool) takesAll(ids []layout.ServerID) bool {
	return !slices.ContainsFunc(ids, func(id layout.ServerID) bool {
		return !slices.ContainsFunc(p.spread, func(s *Server) bool { return s.Id == uint32(id) })
	})
}

func (p *pool) size() (bytes uint64) {
	for _, s := range p.spread {
		bytes += s.folder.DiskSize
	}
	return bytes
}

// pools has each pool with a server that has not been removed.
type pools struct {
	servers roster
	named   map[layout.Pool]*pool
	// everywhere has all servers.
	everywhere *pool
}

func arrangePools(all roster) pools {
	servers, byPool := all.list(), map[layout.Pool][]*Server{}
	for _, s := range servers {
		byPool[s.InPool()] = append(byPool[s.InPool()], s)
	}
	ps := pools{servers: all, named: map[layout.Pool]*pool{}}
	for name, servers := range byPool {
		ps.named[name] = newPool(name, all, servers)
	}
	// This is done after each change of a group, and most clusters have one pool.
	if len(byPool) == 1 {
		only := ps.named[servers[0].InPool()]
		ps.everywhere = &pool{spread: only.spread, domains: only.domains}
	} else {
		ps.everywhere = newPool("", all, servers)
	}
	return ps
}

// of returns the servers that a group may be given.
func (ps pools) of(g *wire.Group) *pool { return cmp.Or(ps.ifOpen(g.InPool()), ps.everywhere) }

// ifOpen returns a pool that takes new files, or nil.
func (ps pools) ifOpen(name layout.Pool) *pool {
	if p := ps.named[name]; p != nil && len(p.spread) > 0 {
		return p
	}
	return nil
}

// strays returns the servers that hold a group, and are to give it up to its pool.
func (ps pools) strays(g *wire.Group) []uint32 {
	own := ps.of(g)
	return slices.DeleteFunc(g.Holders(), func(id uint32) bool { return own.has(ps.servers[id]) || !ps.servers[id].Active() })
}

// places returns how many active servers could have a copy of a group.
func (ps pools) places(g *wire.Group) int { return len(ps.of(g).spread) + len(ps.strays(g)) }

// open returns the names of the pools that take new files, in order.
func (ps pools) open() []layout.Pool {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(ps.named)), func(name layout.Pool) bool { return ps.ifOpen(name) == nil })
}

// find returns a pool that takes new files, or says why there is none of that name.
func (ps pools) find(name layout.Pool) (*pool, error) {
	if p := ps.ifOpen(name); p != nil {
		return p, nil
	}
	return nil, wire.EmptyPool(name, ps.open())
}

// forUnassigned returns the pool of the files that name none. That is the default one, or while that has
// no active server the largest, so that a cluster whose servers all have pools still takes any file.
func (ps pools) forUnassigned() layout.Pool {
	if ps.ifOpen(layout.DefaultPool) != nil || len(ps.everywhere.spread) == 0 {
		return layout.DefaultPool
	}
	return slices.MaxFunc(ps.open(), func(a, b layout.Pool) int { return cmp.Compare(ps.named[a].size(), ps.named[b].size()) })
}

// meantBy returns the pool that a layout names or implies.
func (ps pools) meantBy(l layout.Layout) layout.Pool {
	if l.Pool != "" {
		return l.Pool
	}
	if len(l.Servers) > 0 {
		if first := ps.servers[uint32(l.Servers[0])]; first != nil && first.Active() && ps.named[first.InPool()].takesAll(l.Servers) {
			return first.InPool()
		}
	}
	return ps.forUnassigned()
}

// PoolOf returns the pool of a new file with that layout, unless it spills.
func (c *Cluster) PoolOf(l layout.Layout) layout.Pool { return c.arranged().pools.meantBy(l) }

// Width returns how many servers of a pool take new files. It fails with ENODEV if none does.
func (c *Cluster) Width(name layout.Pool) (int, error) {
	p, err := c.arranged().pools.find(name)
	if err != nil {
		return 0, err
	}
	return len(p.spread), nil
}

// LastOf returns the pool in which only that server takes new files, while other pools take some too. Otherwise it is empty.
func (c *Cluster) LastOf(id uint32) layout.Pool {
	if s := c.servers[id]; s != nil && s.Active() && c.Active() > 1 && len(c.arranged().pools.named[s.InPool()].spread) == 1 {
		return s.InPool()
	}
	return ""
}

// settlePool gives a server's record the pool that it has asked for. One that has taken another's
// place stays in that one's pool, for as long as it is started with none of its own. known may be nil.
func settlePool(record *wire.Server, asked layout.Pool, known *wire.Server) {
	record.Pool = wire.StoredPool(asked)
	if asked == "" && known.GetPool() != "" && (known.PoolInherited || known.Folder != record.Folder) {
		record.Pool, record.PoolInherited = known.Pool, true
	}
}
