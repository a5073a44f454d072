package clusterview

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/pfs/pfs/internal/reach"
	"github.com/pfs/pfs/internal/wire"
)

// A Group is one in which this server has a role.
type Group struct {
	*wire.Group
	Role Role
	// Successor reaches the primary, if this server leaves and the group has one.
	Successor *reach.Path

	// The rest is for a group that this server leads.

	// Peers has the other members, then the joiners.
	Peers []Peer
	// OldCopies reaches the absent servers that may come back with an old copy.
	OldCopies []*reach.Path
	// oldCopySeen is since when one of those has answered in this epoch, or nil.
	oldCopySeen *atomic.Pointer[time.Time]
}

// A Peer is another server that takes this primary's writes.
type Peer struct {
	ID      uint32
	Joining bool
	Path    *reach.Path
	Term    *Term
}

// A Term is an unbroken time for which a peer takes all the writes of this primary.
// It outlives views, and is safe for concurrent use.
type Term struct {
	// Ended is done once the term is over.
	Ended context.Context
	end   context.CancelFunc
	// since is the epoch in which a joiner joined.
	since uint64
	// safeFrom is the first epoch after the last one in which a change went unanswered.
	safeFrom atomic.Uint64
}

// NoteUnanswered records that a change which was sent in that epoch may still land.
func (t *Term) NoteUnanswered(epoch uint64) {
	for old := t.safeFrom.Load(); old <= epoch && !t.safeFrom.CompareAndSwap(old, epoch+1); {
		old = t.safeFrom.Load()
	}
}

// NeedsFence reports whether the peer must be asked nothing more in that epoch. Once it
// has taken a request of a later one, it refuses the change that went unanswered.
func (t *Term) NeedsFence(epoch uint64) bool { return epoch < t.safeFrom.Load() }

// lead fills in what a primary needs. was is the group in the last view, or nil.
func (g *Group) lead(was *Group, pathTo func(server uint32) *reach.Path) {
	if g.oldCopySeen = new(atomic.Pointer[time.Time]); was != nil && was.Role == Leads && was.Epoch == g.Epoch {
		g.oldCopySeen = was.oldCopySeen
	}
	for _, absent := range g.Absent {
		if g.FormerOf(absent) != nil {
			g.OldCopies = append(g.OldCopies, pathTo(absent))
		}
	}
	add := func(id uint32, joining bool, since uint64) {
		p, ok := was.Peer(id)
		if !ok || was.PrimarySince != g.PrimarySince || joining && (!p.Joining || p.Term.since != since) {
			p.Term = &Term{since: since}
			p.Term.Ended, p.Term.end = context.WithCancel(context.Background())
		}
		g.Peers = append(g.Peers, Peer{id, joining, pathTo(id), p.Term})
	}
	for _, member := range g.Members[1:] {
		add(member, false, 0)
	}
	for _, joiner := range g.Joiners {
		add(joiner.Server, true, joiner.Since)
	}
}

// Peer looks up a peer. g may be nil.
func (g *Group) Peer(id uint32) (Peer, bool) {
	if g != nil {
		for _, p := range g.Peers {
			if p.ID == id {
				return p, true
			}
		}
	}
	return Peer{}, false
}

// Require refuses a change that only so many members would have.
func (g *Group) Require(members int) error {
	if members >= int(g.MinCopies) {
		return nil
	}
	return wire.Failf(wire.CodeUnavailable, "writes need %d current copies (min-copies), and group %d has %d", g.MinCopies, g.Id, members)
}

// NoteOldCopy takes whether a server with an old copy answers, and returns for how long one has.
func (g *Group) NoteOldCopy(answers bool) time.Duration {
	if !answers {
		g.oldCopySeen.Store(nil)
	} else if since := g.oldCopySeen.Load(); since != nil {
		return time.Since(*since)
	} else {
		g.oldCopySeen.Store(new(time.Now()))
	}
	return 0
}
