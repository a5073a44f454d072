package replication

import (
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/diff"
	"github.com/pfs/pfs/server/internal/object/format"
)

// A reference is the member to which the other copies of a page are made equal.
// It is the primary, unless that can't be read.
type reference struct {
	*Page
	own   *Copy
	shape Shape
}

// reference returns nil if no member has the shape.
func (p *Page) reference(shape Shape) *reference {
	var best *Copy
	for _, c := range p.Members {
		if c.Exists && c.Generation == shape.Generation && (best == nil || best.unknown() && !c.unknown()) {
			best = c
		}
	}
	if best == nil {
		return nil
	}
	return &reference{p, best, shape}
}

// pull repairs the reference from the others.
func (r *reference) pull() *Step {
	if r.Owner == nil && slices.ContainsFunc(r.Joiners, r.hasMore) {
		return &Step{Action: AskOwner}
	}
	if r.own.unknown() {
		return nil
	}
	others := slices.DeleteFunc(r.copies(), func(c *Copy) bool { return c == r.own })
	proven := first(others, func(c *Copy) *Step {
		if c.Pulled {
			return nil
		}
		if length, ok := r.trusted(c, r.shape); ok {
			return patch(Pull, c, r.own, diff.Pull(r.Offset, r.own.Digest, upTo(c.Digest, length)))
		}
		// A sum that has been wiped looks like a hole, so holes that match prove nothing.
		return patch(Pull, c, r.own, diff.Patch{Data: diff.PullMatching(r.Offset, r.own.Digest, c.Digest).Data})
	})
	if proven != nil {
		return proven
	}
	return first(others, func(c *Copy) *Step {
		if length, ok := r.trusted(c, r.shape); ok {
			return patch(Pull, c, r.own, diff.PullGuessed(r.Offset, r.own.Digest, upTo(c.Digest, length)))
		}
		return nil
	})
}

// hasMore reports whether a joiner can read bytes that the reference has lost or guessed.
func (r *reference) hasMore(c *Copy) bool { return r.surplus(c).Bytes() > 0 }

func (r *reference) surplus(c *Copy) diff.Patch {
	if c.Rebuilt || c.Pushed {
		return diff.Patch{}
	}
	p := diff.Pull(r.Offset, r.own.Digest, c.Digest)
	p.Data = append(p.Data, diff.PullGuessed(r.Offset, r.own.Digest, c.Digest).Data...)
	return p
}

// push makes the others equal to the reference.
func (r *reference) push() *Step {
	if r.CatchUp {
		if step := first(r.Joiners, r.shapeJoiner); step != nil {
			return step
		}
	}
	if len(r.own.Guessed) > 0 && r.own == r.Members[0] && !r.Away && (r.CatchUp || len(r.Joiners) == 0) {
		return &Step{Action: Accept, To: r.own}
	}
	targets := slices.DeleteFunc(slices.Clone(r.targets()), func(c *Copy) bool {
		return !c.Exists || c.unknown() || c.Generation != r.shape.Generation
	})
	if step := first(targets, r.pushTo); step != nil {
		return step
	}
	return first(targets, r.skip)
}

func (r *reference) shapeJoiner(c *Copy) *Step {
	// Bytes past the shape are not wanted if a cut has taken them, and left all that was written.
	// A joiner that has missed the cut may have taken its generation from a later write.
	cut := (c.Generation < r.shape.Generation || r.Owner.GetExactEnd()) && live(r.Owner) && r.shape.Length >= r.Owner.Object.GetEnd()
	ahead := c.Generation > r.shape.Generation || c.Length > r.shape.Length && !cut
	if c.unknown() || ahead && !c.Rebuilt || len(r.surplus(c).Data) > 0 {
		return r.evict(c, r.shape)
	}
	if c.missing() && r.shape.Length <= format.PageSize && len(r.own.Guessed) == 0 {
		// One write makes the whole object, which spares the syncs of marking it as lost.
		if p := diff.Push(r.Offset, r.own.Digest, c.Digest, false); r.shape.Length > 0 && p.Bytes() == r.shape.Length && len(p.Holes) == 0 {
			return patch(Push, r.own, c, p)
		}
	}
	return reshape(c, r.shape)
}

func (r *reference) pushTo(c *Copy) *Step {
	if c == r.own {
		return nil
	}
	if c.Pushed {
		// A block stays a guess if the reference has lost part of it, however often the rest is sent.
		rest := &wire.Digest{Length: c.Length, Sums: c.Sums, Lost: c.Lost, Bad: c.Bad}
		return patch(Push, r.own, c, diff.Push(r.Offset, r.own.Digest, rest, false))
	}
	if !c.Joining {
		return patch(Push, r.own, c, diff.Push(r.Offset, r.own.Digest, c.Digest, false))
	}
	// What is still bad could be repaired from no copy, so the joiner must lose it too.
	asLost := &wire.Digest{Length: r.own.Length, Sums: r.own.Sums, Guessed: r.own.Guessed, Lost: slices.Concat(r.own.Lost, r.own.Bad)}
	return patch(Push, r.own, c, diff.Push(r.Offset, asLost, c.Digest, true))
}

// skip clears, at once, the lost bytes that follow the page and are a hole in their source.
func (r *reference) skip(c *Copy) *Step {
	sources := []*Copy{r.own}
	if c == r.own {
		sources = r.copies()
	}
	return first(sources, func(source *Copy) *Step {
		length, ok := r.trusted(source, r.shape)
		if hole := from(r.Offset+format.PageSize, min(c.LostUntil, source.Next, length)); ok && hole != nil {
			return &Step{Action: Skip, From: source, To: c, Patch: diff.Patch{Holes: hole}}
		}
		return nil
	})
}
