package placement

import (
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A crowding says how little room a disk has for new files, in bytes or in inodes.
type crowding int

const (
	diskRoomy crowding = iota
	diskLow
	diskNearlyFull
)

func (s *Server) crowding() crowding {
	switch {
	case s.Disk.NearlyFull():
		return diskNearlyFull
	case s.Disk.Low():
		return diskLow
	}
	return diskRoomy
}

// crowdingOf goes by a group's fullest disk, since a write fails if any copy has no room.
func (p picker) crowdingOf(g *wire.Group) (worst crowding) {
	for _, id := range g.Members {
		worst = max(worst, p.servers[id].crowding())
	}
	return worst
}

// crowdingAt says how little room an object of that layout would find with s as its home: on s
// itself, and on the other servers of the best of the groups that it has.
func (p picker) crowdingAt(s *Server, wanted layout.Layout) crowding {
	at := home{server: s.Id, copies: uint32(wanted.Copies), pool: s.InPool()}
	if wanted.MinCopies > 1 {
		at.minCopies = uint32(wanted.MinCopies)
	}
	own, groups := s.crowding(), p.index.homes[at]
	for level := own; level < diskNearlyFull; level++ {
		if len(groups) == 0 || slices.ContainsFunc(groups, func(g *wire.Group) bool { return p.crowdingOf(g) <= level }) {
			return level
		}
	}
	return diskNearlyFull
}
