package replication

import (
	"cmp"
	"math"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/diff"
	"github.com/pfs/pfs/server/internal/object/format"
)

// A Page is one page of an object on all the servers that take the group's writes.
type Page struct {
	Offset int64
	// Members has the primary first.
	Members, Joiners []*Copy
	// Owner is nil until the metadata server has been asked.
	Owner *wire.Owner
	// CatchUp brings the joiners up to date. Without it they serve only as sources.
	CatchUp bool
	// NoEviction leaves out the members that would have to be quarantined.
	NoEviction bool
	// Away means that a server with an old copy is not among the joiners.
	Away bool
}

// Next returns what to do next to make the copies equal, or nil once nothing more
// can be done. The members get their shape first, then one of them, the reference,
// gets all that can be trusted from any copy, and only then is any other overwritten.
func (p *Page) Next() *Step {
	if !slices.ContainsFunc(p.copies(), func(c *Copy) bool { return !c.missing() }) {
		return nil
	}
	shape, exists := p.membersShape()
	if p.Owner == nil && (!exists || p.disputed(shape)) {
		return &Step{Action: AskOwner}
	}
	if step := first(p.Members, p.cut); step != nil {
		return step
	}
	if shape, exists = p.withCurrentJoiners(shape, exists); !exists {
		return p.withoutSource()
	}
	shaping := first(p.Members, func(c *Copy) *Step { return p.shapeMember(c, shape) })
	r := p.reference(shape)
	if shaping != nil && shaping.Action == Reshape && shaping.To != p.Members[0] && r != nil && r.own == p.Members[0] {
		// A follower that can't grow, as on a full disk, must not leave the primary with lost bytes.
		return cmp.Or(r.pull(), shaping)
	}
	if shaping != nil {
		return shaping
	}
	if r == nil {
		return nil
	}
	if step := r.pull(); step != nil {
		return step
	}
	return r.push()
}

func (p *Page) copies() []*Copy { return slices.Concat(p.Members, p.Joiners) }

// targets returns the copies that may be changed.
func (p *Page) targets() []*Copy {
	if p.CatchUp {
		return p.copies()
	}
	return p.Members
}

// membersShape returns the members' highest generation, with its greatest length. So
// no member is ever cut to match one that may have lost its own bytes.
func (p *Page) membersShape() (shape Shape, exists bool) {
	for _, c := range p.Members {
		if c.Exists && (c.Generation > shape.Generation || c.Generation == shape.Generation && c.Length >= shape.Length) {
			shape, exists = Shape{c.Generation, c.Length}, true
		}
	}
	return shape, exists
}

// disputed reports whether it takes the owner to say what the shape should be.
func (p *Page) disputed(shape Shape) bool {
	return slices.ContainsFunc(p.Members, func(c *Copy) bool { return c.Exists && c.Generation != shape.Generation }) ||
		slices.ContainsFunc(p.Joiners, func(c *Copy) bool { return c.Generation > shape.Generation || c.Length > shape.Length })
}

// cut does for a member what the file's pending truncation is about to.
func (p *Page) cut(c *Copy) *Step {
	if o := p.Owner.GetObject(); len(o.GetCuts()) > 0 && c.Exists && !c.unknown() && c.Generation < o.Generation {
		return &Step{Action: Cut, To: c}
	}
	return nil
}

// trusted returns how much of a copy is as good as a member's, if any.
func (p *Page) trusted(c *Copy, shape Shape) (int64, bool) {
	if !c.Joining {
		return c.Length, c.Exists && c.Generation == shape.Generation
	}
	length, ok := current(c.Digest, c.Former, p.Owner)
	return length, ok && !c.Rebuilt
}

// withCurrentJoiners corrects the members' shape by the joiners that have missed no
// write, if the members lack the object, are outdated, or end sooner than the owner says.
func (p *Page) withCurrentJoiners(shape Shape, exists bool) (Shape, bool) {
	for _, c := range p.Joiners {
		switch length, ok := p.trusted(c, shape); {
		case !ok:
		case c.blank(p.Offset) && (c.Length > 0 || p.Owner.Object.GetEnd() > 0):
			// It has nothing to give, unless the object is rightly empty.
		case !exists || c.Generation > shape.Generation:
			shape, exists = Shape{p.Owner.Object.GetGeneration(), length}, true
		case shape.Length < p.Owner.Object.GetEnd():
			shape.Length = max(shape.Length, length)
		}
	}
	return shape, exists
}

// evict returns the step that gets a copy out of the way.
func (p *Page) evict(c *Copy, shape Shape) *Step {
	switch {
	case p.NoEviction:
		return nil
	case gone(p.Owner):
		return &Step{Action: Delete, To: c}
	}
	return &Step{Action: Quarantine, To: c, Shape: shape}
}

// withoutSource is for an object that no member and no current joiner can supply.
// A member that can't be read stays where it is, since it may be readable again. One with
// a bad header never will be, so it moves to where its bytes can be recovered.
func (p *Page) withoutSource() *Step {
	if shape, ok := p.shapeWithoutHeaders(); ok {
		return p.evict(p.Members[slices.IndexFunc(p.Members, (*Copy).unknown)], shape)
	}
	lost := !gone(p.Owner) && slices.ContainsFunc(p.Members, (*Copy).unknown)
	var shape Shape
	if lost {
		shape = lostShape(p.Owner)
	}
	return first(p.targets(), func(c *Copy) *Step {
		switch {
		case c.missing() && !c.Verified:
			return &Step{Action: Verify, To: c}
		case !c.Joining && !gone(p.Owner):
			return nil
		case c.missing() && shape.Length > 0:
			return reshape(c, shape)
		case c.missing(), lost && !c.unknown() && c.Length > 0 && c.blank(p.Offset):
			return nil
		}
		return p.evict(c, shape)
	})
}

// shapeWithoutHeaders returns the shape of what stands in for a live file's object, if some
// members are unknown and all of those have bad headers.
func (p *Page) shapeWithoutHeaders() (shape Shape, ok bool) {
	var maxLength int64
	for _, c := range p.Members {
		if c.unknown() && c.BadHeader == nil {
			return Shape{}, false
		}
		ok, maxLength = ok || c.unknown(), max(maxLength, c.BadHeader.GetMaxLength())
	}
	o := p.Owner.GetObject()
	if len(o.GetCuts()) > 0 {
		// The copies could not take the truncation, and so no write that followed it.
		maxLength = 0
	}
	return Shape{o.GetGeneration(), max(o.GetEnd(), min(maxLength, lostShape(p.Owner).Length))}, ok && live(p.Owner)
}

// lostShape returns the shape of an object that stands in for one that can't be read.
func lostShape(owner *wire.Owner) Shape {
	const block = 4 << 10
	o := owner.GetObject()
	if live(owner) && owner.Written != math.MaxUint64 {
		return Shape{o.GetGeneration(), o.GetEnd()}
	}
	// The end is not known, or a writer may have gone past it.
	return Shape{o.GetGeneration(), max(o.GetEnd(), o.GetSize(), block)}
}

func (p *Page) shapeMember(c *Copy, shape Shape) *Step {
	switch {
	case c.unknown() && c.BadHeader == nil && !p.canReplace(c, shape):
		return nil
	case c.unknown(), c.Exists && c.Generation != shape.Generation:
		return p.evict(c, shape)
	case c.missing() && !c.Verified:
		return &Step{Action: Verify, To: c}
	}
	return reshape(c, shape)
}

// canReplace reports whether another copy has any of what can't be read in a member.
func (p *Page) canReplace(unknown *Copy, shape Shape) bool {
	return slices.ContainsFunc(p.copies(), func(c *Copy) bool {
		switch length, ok := p.trusted(c, shape); {
		case !ok:
			return false
		case unknown.Exists:
			return readable(p.Offset, upTo(c.Digest, length))
		}
		return shape.Length == 0 || !c.blank(p.Offset)
	})
}

// Following returns the next page that needs a look, which may be past the end, and
// how many bytes before it no member can read.
func (p *Page) Following() (next, lost int64) {
	var members []*wire.Digest
	for _, c := range p.Members {
		members = append(members, c.Digest)
	}
	lost = diff.Hopeless(p.Offset, members)
	next, end := int64(wire.MaxFileSize), p.Offset+format.PageSize
	lostUntil := next
	for _, c := range p.copies() {
		if c.Exists {
			lostUntil = min(lostUntil, c.LostUntil)
		}
		if c.Exists && c.Next < c.Length {
			next = min(next, c.Next)
		}
	}
	if lostUntil -= lostUntil % format.PageSize; next == end && lostUntil > end {
		return lostUntil, lost + lostUntil - end
	}
	return next, lost
}

// Differing returns in how many bytes the members differ or are damaged. A copy of
// another generation is only waiting for a cut.
func (p *Page) Differing() (bytes int64) {
	primary, off := p.Members[0], p.Offset
	for _, c := range p.Members[1:] {
		if primary.unknown() != c.unknown() && (primary.Exists || c.Exists) {
			bytes += max(inPage(off, primary.Length), inPage(off, c.Length), 1)
		} else if !c.Exists || !primary.Exists || c.Generation == primary.Generation {
			longer := inPage(off, c.Length) - inPage(off, primary.Length)
			bytes += max(longer, -longer, diff.Pull(off, primary.Digest, c.Digest).Bytes()+diff.Push(off, primary.Digest, c.Digest, false).Bytes())
		}
	}
	return bytes
}
