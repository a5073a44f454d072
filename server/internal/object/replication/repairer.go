package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/rangelock"
)

// maxSteps ends the work on a page whose copies don't keep what they are given.
const maxSteps = 64

type mode struct {
	// verify reads the members' data. Without it only the stored sums are compared.
	verify bool
	repair bool
	// catchUp and noEviction are as in a [Page].
	catchUp, noEviction bool
}

// A repairer compares the copies of one object, a page at a time, each with
// the object locked. Writes go on in between, to all copies alike.
type repairer struct {
	*base
	group uint32
	mode  mode

	// exists is set if a member has the object, though perhaps not readably.
	exists bool
	found  *wire.Finding
	// damage is the first page that has bytes which no member can read, or -1.
	damage int64
	// incomplete means that a copy was emptied, and needs the pages before that one too.
	incomplete bool
	// reshaped means that a member was given lost bytes, which other pages have to fill.
	reshaped bool

	// owner holds for as long as the joiners take every write, and so for its epoch.
	owner      *wire.Owner
	ownerEpoch uint64
	noOwners   bool // the metadata server is too old to say

	// rescued is nil until the rest of the object has been repaired, before a quarantine.
	rescued *repairer
	// These are by server.
	replicas          map[uint32]Replica
	unsynced, rebuilt map[uint32]bool
	// hadDisk has the copies that took up disk when the work on the object began.
	hadDisk map[uint32]bool
}

func (b *base) newRepairer(group uint32, name format.Name, how mode) *repairer {
	return &repairer{
		base: b, group: group, mode: how, found: &wire.Finding{Ino: name.Ino, Index: name.Index}, damage: -1,
		replicas: map[uint32]Replica{}, unsynced: map[uint32]bool{}, rebuilt: map[uint32]bool{}, hadDisk: map[uint32]bool{},
	}
}

func (m *repairer) name() format.Name { return format.Name{Ino: m.found.Ino, Index: m.found.Index} }

// object names a generation without its cuts, so that must be the one which the copy has or is to get.
func (m *repairer) object(generation uint64) *wire.Object {
	return &wire.Object{Ino: m.found.Ino, Index: m.found.Index, Group: m.group, Generation: generation}
}

// all goes through the whole object.
func (m *repairer) all(ctx context.Context) error {
	for {
		m.incomplete = false
		if _, err := m.pages(ctx, 0, func() bool { return false }); err != nil || !m.incomplete {
			return err
		}
	}
}

// pages goes through the object from off until it is done, when it returns 0,
// or until stop says so, when it returns where to go on.
func (m *repairer) pages(ctx context.Context, off int64, stop func() bool) (int64, error) {
	for {
		next, err := m.page(ctx, off)
		switch {
		case err != nil:
			return 0, err
		case next >= m.found.Length:
			return 0, m.finish(ctx)
		case stop():
			return next, m.finish(ctx)
		}
		off = next
	}
}

// finish makes the patches durable, and reports what could not be repaired.
func (m *repairer) finish(ctx context.Context) error {
	for server, replica := range m.replicas {
		if m.unsynced[server] {
			if err := replica.Sync(ctx, m.object(m.found.Generation)); err != nil {
				return err
			}
		}
	}
	clear(m.unsynced)
	if m.damage >= 0 && !m.mode.noEviction {
		m.reports.add(m.object(m.found.Generation), m.damage)
	}
	if m.mode.repair && m.found.Differing > 0 && (m.found.Lost == 0 || m.unrepairable.Begin(m.name())) {
		m.repaired.Add(1)
		m.Log.Info("repaired an object from its copies", zap.Uint64("inode", wire.InodeOfName(m.found.Ino)), zap.Uint32("index", m.found.Index),
			zap.Int64("bytes", m.found.Differing), zap.Int64("lost", m.found.Lost))
	}
	return nil
}

// These give up the lock for work that must not hold up the object's requests.
var (
	errAskOwner = errors.New("the owner is needed")
	errRescue   = errors.New("the other pages come first")
)

// page compares and repairs one page, and returns the next that needs a look.
func (m *repairer) page(ctx context.Context, off int64) (next int64, err error) {
	asked := false
	for range maxSteps {
		next, err = m.pageLocked(ctx, off, asked)
		switch asked = errors.Is(err, errAskOwner); {
		case asked:
			err = m.askOwner(ctx)
		case errors.Is(err, errRescue):
			err = m.rescue(ctx)
		default:
			return next, err
		}
		if err != nil {
			return 0, err
		}
	}
	return 0, groupChanged(m.group)
}

func (m *repairer) askOwner(ctx context.Context) error {
	g := m.View().Leading[m.group]
	if g == nil {
		return groupChanged(m.group)
	}
	owners, err := m.owners(ctx, m.group, m.object(0))
	if m.noOwners = errors.Is(err, errNoOwners); err != nil && !m.noOwners {
		return err
	}
	m.owner, m.ownerEpoch = owners[0], g.Epoch
	return nil
}

// rescue repairs the members from a copy that is about to go, as far as it can be trusted.
func (m *repairer) rescue(ctx context.Context) error {
	m.rescued = m.newRepairer(m.group, m.name(), mode{verify: true, repair: true, noEviction: true})
	m.rescued.owner, m.rescued.ownerEpoch = m.owner, m.ownerEpoch
	return m.rescued.all(ctx)
}

func (m *repairer) pageLocked(ctx context.Context, off int64, justAsked bool) (int64, error) {
	lock, err := m.Locks.Take(ctx, m.object(0), rangelock.WriteAll())
	if err != nil {
		return 0, err
	}
	defer lock.Release()
	p, err := m.digestAll(ctx, off, justAsked)
	if err != nil {
		return 0, err
	}
	if !m.mode.repair {
		if _, exists := p.membersShape(); !exists && p.Owner == nil && slices.ContainsFunc(p.Members, (*Copy).unknown) {
			return 0, errAskOwner
		}
		m.found.Differing += p.Differing()
		return m.conclude(p), nil
	}
	for range maxSteps {
		step := p.Next()
		if step == nil {
			return m.conclude(p), nil
		}
		if err := m.perform(ctx, p, step); err != nil {
			return 0, err
		}
	}
	return 0, fmt.Errorf("the copies of object %d of inode %d still differ at offset %d", m.found.Index, wire.InodeOfName(m.found.Ino), off)
}

// digestAll digests a page on every copy.
func (m *repairer) digestAll(ctx context.Context, off int64, justAsked bool) (*Page, error) {
	g := m.View().Leading[m.group]
	if g == nil {
		return nil, groupChanged(m.group)
	}
	p := &Page{Offset: off, CatchUp: m.mode.catchUp, NoEviction: m.mode.noEviction, Away: len(g.Absent)+len(g.Leavers) > 0}
	clear(m.replicas)
	for _, peer := range slices.Concat([]Peer{{Replica: m.own, Server: m.Server}}, g.Peers) {
		c := &Copy{Server: peer.Server, Joining: peer.Joining, Former: g.FormerOf(peer.Server), Rebuilt: m.rebuilt[peer.Server]}
		switch {
		case !c.Joining:
			p.Members = append(p.Members, c)
		case m.mode.repair:
			p.Joiners = append(p.Joiners, c)
			// Even bytes that it had already may have missed a sync while it was away.
			m.unsynced[c.Server] = m.unsynced[c.Server] || m.mode.catchUp
		default:
			continue
		}
		m.replicas[c.Server] = peer.Replica
		if err := m.digest(ctx, p, c, m.mode.verify && !c.Joining); err != nil {
			return nil, err
		}
		if off == 0 && c.Used > 0 {
			m.hadDisk[c.Server] = true
		}
	}
	truncatedSince := func(c *Copy) bool { return live(m.owner) && c.Generation > m.owner.Object.GetGeneration() }
	if m.ownerEpoch == g.Epoch && (justAsked || !slices.ContainsFunc(p.copies(), truncatedSince)) {
		p.Owner = m.owner
	}
	return p, nil
}

func (m *repairer) digest(ctx context.Context, p *Page, c *Copy, verify bool) (err error) {
	c.Digest, err = look(ctx, m.replicas[c.Server], m.object(0), p.Offset, verify)
	c.Verified = verify
	return err
}

// conclude notes how a page was left, and returns the next one.
func (m *repairer) conclude(p *Page) int64 {
	shape, exists := p.membersShape()
	next, lost := p.Following()
	unknown := slices.ContainsFunc(p.Members, (*Copy).unknown)
	if !exists && unknown {
		shape = lostShape(p.Owner)
		next, lost = wire.MaxFileSize, max(shape.Length, 1)
	}
	m.exists, m.found.Generation, m.found.Length = exists || unknown, shape.Generation, shape.Length
	m.found.Lost += lost
	switch {
	case m.damage >= 0:
	case lost > 0:
		m.damage = p.Offset
	case shape.Length < p.Owner.GetObject().GetEnd():
		m.damage = shape.Length
	}
	for _, c := range p.Members {
		if m.mode.verify {
			m.found.Verified += int64(len(c.Sums)) << 12
		}
	}
	return next
}
