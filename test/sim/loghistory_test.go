package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A history has the trees that a writer's calls have led to, since its tree was last checked.
type history struct {
	states []*state
	// pending is where the call that is under way would lead, or one that failed with its session.
	pending *state
}

// A state is the tree after a prefix of the changes.
type state struct {
	*tree
	call     string
	returned time.Time
	// ruledOut says why no crash may end here any more.
	ruledOut string
}

func newHistory(t *tree) *history {
	maps.DeleteFunc(t.inodes, func(key int, _ inode) bool { return t.links(key) == 0 })
	return &history{states: []*state{{tree: t, call: "the start"}}}
}

func (h *history) last() int   { return len(h.states) - 1 }
func (h *history) now() *state { return h.states[h.last()] }

// since returns the states from an index on, with the pending one.
func (h *history) since(i int) []*state {
	if h.pending == nil {
		return h.states[i:]
	}
	return append(slices.Clone(h.states[i:]), h.pending)
}

// acknowledge notes that the pending call has succeeded.
func (h *history) acknowledge(at time.Time) {
	s := h.pending
	s.returned, h.states, h.pending = at, append(h.states, s), nil
	switch {
	case s.firm && s.closed != 0:
		h.require(h.closeEarly(s.closed), "its file was closed in a default folder")
	case s.firm:
		h.require(h.last(), "it was in a default folder")
	}
}

// closeEarly moves a close back to the file's last change, and returns the index of that. A close
// that finds all saved need not wait for the changes of other files that have come between.
func (h *history) closeEarly(key int) int {
	closed, i := h.now().inodes[key], h.last()
	for ; i > 0; i-- {
		n, exists := h.states[i-1].inodes[key]
		if !exists || n.modes == nil || n.mode != closed.mode || n.content() != closed.data {
			break
		}
		h.states[i-1].inodes[key] = closed
	}
	return i
}

// require rules out every prefix that ends before a state.
func (h *history) require(i int, why string) {
	for _, s := range h.states[:i] {
		if s.ruledOut == "" {
			s.ruledOut = fmt.Sprintf("%q must stand, since %s", h.states[i].call, why)
		}
	}
}

// requireUpTo requires the changes that had returned by some moment.
func (h *history) requireUpTo(moment time.Time) {
	for i, s := range h.states {
		if s.returned.Before(moment) {
			h.require(i, "it has had a second to arrive")
		}
	}
}

// judgeLook takes what another client has seen, in a call that began when the state with the
// index from was the last. want returns what it should see in a tree.
func (h *history) judgeLook(from int, what, seen string, want func(*tree) string) (judged bool, err error) {
	due, overlap := want(h.states[from].tree), h.since(from+1)
	// A path is not resolved at one moment, so it may lead through a folder that moves meanwhile.
	if slices.ContainsFunc(overlap, func(s *state) bool { return due == nothing || want(s.tree) != due }) {
		return false, nil
	}
	if seen != due {
		return true, fmt.Errorf("%s gives %s, but after %q it should give %s", what, seen, h.states[from].call, due)
	}
	for _, s := range h.states[:from] {
		if s.ruledOut == "" && want(s.tree) != seen {
			s.ruledOut = fmt.Sprintf("%s gave %s later", what, seen)
		}
	}
	return true, nil
}

// prefixes returns the states that a crash may have left, and that are like the real tree.
func (h *history) prefixes(found map[string]sight, after harshness) (matches []*state, err error) {
	var nearest []string
	var tooOld *state
	for _, s := range h.since(0) {
		differences := s.differences(found, after)
		switch {
		case len(differences) > 0 && s.ruledOut == "" && (nearest == nil || len(differences) < len(nearest)):
			nearest = append([]string{fmt.Sprintf("the nearest ends with %q", s.call)}, differences...)
		case len(differences) > 0:
		case s.ruledOut != "":
			tooOld = s
		default:
			matches = append(matches, s)
		}
	}
	switch {
	case matches != nil:
		return matches, nil
	case tooOld != nil:
		return nil, fmt.Errorf("the tree is as it was after %q, but %s", tooOld.call, tooOld.ruledOut)
	}
	return nil, errors.New("the tree is like no prefix of the changes: " + strings.Join(nearest, "; "))
}

// afterOldPath returns the states that follow from a call which has found a folder or a file in the
// tree old, and acts on it after an eviction has undone the renames that had put it there.
func afterOldPath(states []*state, s step, old *tree) (next []*state) {
	for _, before := range states {
		for was, key := range old.names {
			if s.apply == nil || before.names[was] == key || slices.Contains(s.names, was) {
				continue
			}
			for is, other := range before.names {
				if other != key || isBelow(is, was) || isBelow(was, is) {
					continue
				}
				t := before.clone()
				if t.swap(was, is); s.apply(t) == nil {
					t.swap(was, is)
					next = append(next, &state{tree: t, call: before.call + ", and then " + s.what + " by its old path"})
				}
			}
		}
	}
	return next
}

// lostSome reports whether all the prefixes lack an acknowledged change, of which only an fsync can tell.
func (h *history) lostSome(matches []*state) bool {
	newest := slices.Index(h.states, matches[len(matches)-1])
	return newest >= 0 && slices.ContainsFunc(h.states[newest+1:], func(s *state) bool { return !s.tentative })
}

// restart returns the history that goes on from the real tree, which is like all the matches.
// Where they differ in what can't be seen, it assumes the one that promises least.
func restart(matches []*state, found map[string]sight) *history {
	t := matches[0].clone()
	for name, key := range t.names {
		n := t.inodes[key]
		for _, s := range matches {
			other, _ := s.at(name)
			n.atSync, n.deferred = n.atSync && other.atSync, n.deferred || other.deferred
			n.striped, n.exposed = n.striped || other.striped || other.atRisk(), n.exposed || other.atRisk()
		}
		if !isTop(name) {
			n.mode, n.data = found[name].mode, found[name].data
		}
		n.adding, n.written, n.modes, n.bygone = "", false, nil, n.exposed
		t.inodes[key] = n
	}
	return newHistory(t)
}
