package wire

import (
	"cmp"
	"slices"
	"syscall"

	"github.com/pfs/pfs/layout"
)

// PoolsFormat is the first format in which a server, a layout or a quota may name a pool.
const PoolsFormat = 2

// ErrPoolsFormat refuses a pool in a cluster of an older format.
var ErrPoolsFormat = Errorf(syscall.ENOTSUP, "pools need format %d: upgrade all servers, and run pfs upgrade --finish", PoolsFormat)

// ErrNoRoomForFile ends the migration of a file to another pool. A smaller file may still fit there.
var ErrNoRoomForFile = Errorf(syscall.ENOSPC, "no room for the file")

// EmptyPool returns the error for a pool in which no server takes new files. open has the pools in which some do.
func EmptyPool(pool layout.Pool, open []layout.Pool) error {
	advice := "start one with pfsd io --pool " + string(pool)
	for i, other := range slices.Compact(slices.Sorted(slices.Values(open))) {
		if i == 0 {
			advice += ", or use a pool that has some: "
		} else {
			advice += ", "
		}
		advice += string(other)
	}
	return Errorf(syscall.ENODEV, "pool %s has no I/O server that takes new files: %s", pool, advice)
}

// NeedsPools reports whether a layout means anything else than it would without its pools.
func NeedsPools(l layout.Layout) bool {
	return StoredPool(l.Pool) != "" || Spills(l)
}

// Spills reports whether new files may go to another pool than the layout's own.
func Spills(l layout.Layout) bool {
	return l.Spill != "" && l.Spill != layout.NoSpill && l.Spill != l.Pool
}

// PoolNamed returns the pool that a record means by a name, which is empty for the default.
func PoolNamed(stored string) layout.Pool { return cmp.Or(layout.Pool(stored), layout.DefaultPool) }

// StoredPool is the reverse of [PoolNamed].
func StoredPool(p layout.Pool) string {
	if p == layout.DefaultPool {
		return ""
	}
	return string(p)
}

// InPool returns the server's pool.
func (s *Server) InPool() layout.Pool { return PoolNamed(s.GetPool()) }

// InPool returns the pool whose servers should hold the group.
func (g *Group) InPool() layout.Pool { return PoolNamed(g.GetPool()) }

// InPool returns the pool of a regular file.
func (n *Inode) InPool() layout.Pool { return PoolNamed(n.GetLayout().GetPool()) }

// OfPools returns a status with only the I/O servers of some pools, and so with their space and hosts.
func (s *StatusReply) OfPools(pools ...layout.Pool) *StatusReply {
	return &StatusReply{Servers: s.ServersIn(pools...), Health: s.Health}
}

// ServersIn returns the I/O servers of some pools.
func (s *StatusReply) ServersIn(pools ...layout.Pool) []*ServerStatus {
	return slices.DeleteFunc(slices.Clone(s.Servers), func(server *ServerStatus) bool { return !slices.Contains(pools, server.Server.InPool()) })
}

// HasPools reports whether there is any pool but the default.
func (s *StatusReply) HasPools() bool {
	return slices.ContainsFunc(s.Pools, func(p *PoolStatus) bool { return p.Pool() != layout.DefaultPool })
}

// PoolOfUnassigned returns the pool of the files whose layouts name none.
func (s *StatusReply) PoolOfUnassigned() layout.Pool {
	if i := slices.IndexFunc(s.Pools, (*PoolStatus).GetTakesUnassigned); i >= 0 {
		return s.Pools[i].Pool()
	}
	return layout.DefaultPool
}

// Pool returns the pool that is described.
func (p *PoolStatus) Pool() layout.Pool { return layout.Pool(p.Name) }

// CheckQuotaPool refuses the pool of a [QuotaSubject] unless it is empty, or can have quotas.
func CheckQuotaPool(pool string) error {
	if pool == string(layout.DefaultPool) {
		return Errorf(syscall.EINVAL, "pool %s has no quotas of its own: leave the pool out, to mean all pools together", pool)
	}
	if err := (layout.Layout{Pool: layout.Pool(pool)}).Validate(); err != nil {
		return Errorf(syscall.EINVAL, "%v", err)
	}
	return nil
}
