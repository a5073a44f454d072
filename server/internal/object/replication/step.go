package replication

import "github.com/pfs/pfs/server/internal/object/diff"

// An Action is a kind of step.
type Action int

// The actions, each with the fields of a [Step] that it uses.
const (
	// AskOwner asks the metadata server about the object's file.
	AskOwner Action = iota + 1
	// Verify reads To's data, or makes sure that it is missing.
	Verify
	// Cut applies the owner's cuts to To.
	Cut
	// Delete removes To, whose file is gone.
	Delete
	// Quarantine moves To away, and leaves an object of Shape whose bytes are all lost.
	Quarantine
	// Reshape gives To the Shape, and marks Patch.Lost.
	Reshape
	// Pull repairs the reference, To, with a Patch from From.
	Pull
	// Push makes To equal to the reference, From, with a Patch.
	Push
	// Skip punches Patch.Holes into To: lost bytes past the page, where From has a hole.
	Skip
	// Accept takes the primary's guessed sums as good, since no copy has better ones.
	Accept
)

// A Shape is an object's generation and length.
type Shape struct {
	Generation uint64
	Length     int64
}

// A Step is one thing to do to a page. Afterwards To has to be digested again.
type Step struct {
	Action   Action
	To, From *Copy
	Shape    Shape
	Patch    diff.Patch
}

// patch returns the step that applies a patch, or nil if that is empty. Copied data is
// checked as it is read. A hole or a loss is believed only once the source has been read.
func patch(action Action, source, target *Copy, p diff.Patch) *Step {
	switch {
	case p.Bytes() == 0:
		return nil
	case len(p.Holes)+len(p.Lost) > 0 && !source.Verified:
		return &Step{Action: Verify, To: source}
	}
	return &Step{Action: action, From: source, To: target, Patch: p}
}

// reshape returns the step that gives a copy a shape, or nil if it has that. The bytes
// that it gains are lost until they have been copied, so that they never read as zeros.
func reshape(c *Copy, shape Shape) *Step {
	if c.Exists && c.Generation == shape.Generation && c.Length == shape.Length {
		return nil
	}
	return &Step{Action: Reshape, To: c, Shape: shape, Patch: diff.Patch{Lost: from(c.Length, shape.Length)}}
}

// first returns the first step that any of the copies needs.
func first(copies []*Copy, need func(*Copy) *Step) *Step {
	for _, c := range copies {
		if step := need(c); step != nil {
			return step
		}
	}
	return nil
}
