package locks

import (
	"cmp"
	"math/rand/v2"

	"github.com/pfs/pfs/internal/wire"
)

// A span is one locked range. It does not change while it is in a tree.
type span struct {
	holder     *holding
	kind       wire.LockType
	start, end uint64
	pid        uint32
	// serial orders the spans of a table by age, and tells apart those with the same start.
	serial uint64
}

func (s *span) compare(other *span) int {
	return cmp.Or(cmp.Compare(s.start, other.start), cmp.Compare(s.serial, other.serial))
}

// A tree is an interval tree: a treap, ordered by start, in which each node sums up those
// below it, so that a search can pass them by. A nil tree is empty, and a method that
// changes a tree returns its new root.
type tree struct {
	span        *span
	left, right *tree
	priority    uint32
	// reach is the highest end, and sole the holder of all the spans if they have only one.
	reach uint64
	sole  *holding
}

func (t *tree) sum() *tree {
	t.reach, t.sole = t.span.end, t.span.holder
	for _, child := range [...]*tree{t.left, t.right} {
		if child == nil {
			continue
		}
		if t.reach = max(t.reach, child.reach); child.sole != t.sole {
			t.sole = nil
		}
	}
	return t
}

func (t *tree) insert(s *span) *tree {
	before, after := t.split(s)
	return before.join((&tree{span: s, priority: rand.Uint32()}).sum()).join(after)
}

// remove takes out a span that is in the tree.
func (t *tree) remove(s *span) *tree {
	switch order := s.compare(t.span); {
	case order < 0:
		t.left = t.left.remove(s)
	case order > 0:
		t.right = t.right.remove(s)
	default:
		return t.left.join(t.right)
	}
	return t.sum()
}

func (t *tree) split(at *span) (before, after *tree) {
	switch {
	case t == nil:
		return nil, nil
	case t.span.compare(at) < 0:
		t.right, after = t.right.split(at)
		return t.sum(), after
	}
	before, t.left = t.left.split(at)
	return before, t.sum()
}

// join adds a tree whose spans all come later.
func (t *tree) join(later *tree) *tree {
	switch {
	case t == nil || later == nil:
		return cmp.Or(t, later)
	case t.priority > later.priority:
		t.right = t.right.join(later)
		return t.sum()
	}
	later.left = t.join(later.left)
	return later.sum()
}

// visit yields, in order, the spans that have a byte from start to end and are not the
// excepted holder's. It reports whether yield wants more.
func (t *tree) visit(start, end uint64, except *holding, yield func(*span) bool) bool {
	switch {
	case t == nil || t.reach < start || except != nil && t.sole == except:
		return true
	case !t.left.visit(start, end, except, yield):
		return false
	case t.span.start > end:
		return true
	case t.span.end >= start && t.span.holder != except && !yield(t.span):
		return false
	}
	return t.right.visit(start, end, except, yield)
}

// within returns the spans that have a byte from start to end.
func (t *tree) within(start, end uint64) (spans []*span) {
	t.visit(start, end, nil, func(s *span) bool {
		spans = append(spans, s)
		return true
	})
	return spans
}
