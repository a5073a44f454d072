package replication

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
)

// The model's file is in generation 1 and has two blocks. A copy is written as its
// generation and a letter for each block, or as one of the words below.
const (
	right    = 'R'
	stale    = 's' // from before a write
	bad      = 'b' // the right sum, and rotten data
	wiped    = 'w' // the right data, and the sum of a hole
	guessed  = 'g' // torn, with a sum that was worked out from the disk
	accepted = 'a' // guessed, and then taken as proven
	lost     = 'l'
	zeros    = '0'

	absent   = "missing"
	headless = "headless" // its header can't be read
	garbled  = "garbled"  // its header is wrong

	block = 4096
)

type modelCopy struct {
	exists, headless, garbled, noSums bool
	generation                        uint64
	blocks                            []byte
	quarantined                       [][]byte
	// held has those of the quarantined copies that no whole live object releases.
	held [][]byte
}

// parseCopy takes a "?" at the end for sums that can't be read.
func parseCopy(text string) *modelCopy {
	switch text {
	case absent:
		return &modelCopy{}
	case headless, garbled:
		return &modelCopy{headless: true, garbled: text == garbled, blocks: []byte{right, right}}
	}
	text, noSums := strings.CutSuffix(text, "?")
	return &modelCopy{exists: true, noSums: noSums, generation: uint64(text[0] - '0'), blocks: []byte(text[1:])}
}

func (m *modelCopy) digest(verify bool) *wire.Digest {
	d := &wire.Digest{Exists: m.exists, Generation: m.generation, Next: format.PageSize}
	if m.headless {
		d.Unknown = "bad header"
	}
	if m.garbled {
		d.BadHeader = &wire.BadHeader{MaxLength: 2 * block}
	}
	if !m.exists {
		return d
	}
	if d.Length = int64(len(m.blocks)) * block; m.noSums {
		d.Unknown, d.Lost = "bad sector", from(0, d.Length)
		return d
	}
	for i, kind := range m.blocks {
		span := &wire.Span{Start: int64(i) * block, End: int64(i+1) * block}
		d.Sums = append(d.Sums, map[byte]uint32{right: 1, bad: 1, stale: 2, guessed: 3, accepted: 3}[kind])
		switch {
		case kind == lost:
			d.Lost = append(d.Lost, span)
		case kind == guessed:
			d.Guessed = append(d.Guessed, span)
		case verify && (kind == bad || kind == wiped):
			d.Bad = append(d.Bad, span)
		}
	}
	return d
}

func (m *modelCopy) set(spans []*wire.Span, kind func(i int) byte) {
	for _, s := range spans {
		for i := int(s.Start / block); i < int(s.End/block); i++ {
			m.resize(max(len(m.blocks), i+1))
			m.blocks[i] = kind(i)
		}
	}
}

func (m *modelCopy) resize(n int) {
	m.exists, m.blocks = true, append(m.blocks, slices.Repeat([]byte{zeros}, n)...)[:n]
}

// gives reports whether a read of a block gets that kind.
func (m *modelCopy) gives(i int, kind byte) bool {
	return m.exists && !m.noSums && i < len(m.blocks) && m.blocks[i] == kind
}

// keeps reports whether the disk has the right bytes of a block anywhere.
func (m *modelCopy) keeps(i int) bool {
	return slices.ContainsFunc(append(slices.Clone(m.quarantined), m.blocks), func(b []byte) bool { return i < len(b) && b[i] == right })
}

// A scene is a page and what its copies really hold.
type scene struct {
	Page
	owner *wire.Owner
	disks map[*Copy]*modelCopy
}

func liveOwner() *wire.Owner {
	return &wire.Owner{Ownership: wire.Ownership_OWNERSHIP_LIVE, Written: 5, Object: &wire.Object{Generation: 1, End: 2 * block}}
}

func newScene(members []string, joiner string, until uint64, owner *wire.Owner) *scene {
	s := &scene{Page: Page{CatchUp: true, Away: true}, owner: owner, disks: map[*Copy]*modelCopy{}}
	for _, text := range members {
		s.Members = append(s.Members, s.add(&Copy{}, text))
	}
	s.Joiners = []*Copy{s.add(&Copy{Joining: true, Former: &wire.Former{Until: until}}, joiner)}
	return s
}

func (s *scene) add(c *Copy, text string) *Copy {
	s.disks[c] = parseCopy(text)
	c.Digest = s.disks[c].digest(false)
	return c
}

// play takes the steps as a repairer does, and reports whether they end.
func (s *scene) play() bool {
	for range maxSteps {
		step := s.Next()
		if step == nil {
			return true
		}
		if step.Action == AskOwner {
			s.Owner = s.owner
			continue
		}
		c := s.take(step)
		c.Digest = s.disks[c].digest(c.Verified)
	}
	return false
}

// take returns the copy to digest again.
func (s *scene) take(step *Step) *Copy {
	c, m := step.To, s.disks[step.To]
	allLost := func(int) byte { return lost }
	switch step.Action {
	case Verify:
		c.Verified = true
	case Delete:
		*m = modelCopy{quarantined: m.quarantined}
	case Quarantine:
		if slices.ContainsFunc(s.copies(), func(other *Copy) bool { return other != c && contradictsPage(0, c.Digest, other.Digest) }) {
			m.held = append(m.held, m.blocks)
		}
		*m, c.Rebuilt = modelCopy{quarantined: append(m.quarantined, m.blocks), held: m.held, generation: step.Shape.Generation}, true
		m.set(from(0, step.Shape.Length), allLost)
	case Accept:
		m.set(c.Guessed, func(int) byte { return accepted })
	case Reshape:
		m.generation = step.Shape.Generation
		m.resize(int(step.Shape.Length / block))
		m.set(step.Patch.Lost, allLost)
	case Pull, Push:
		source := s.disks[step.From]
		for _, span := range step.Patch.Data {
			if slices.Contains(source.blocks[span.Start/block:span.End/block], bad) {
				step.From.Verified = true
				return step.From
			}
		}
		if !m.exists {
			m.generation = source.generation
		}
		m.set(step.Patch.Data, func(i int) byte { return source.blocks[i] })
		m.set(step.Patch.Holes, func(int) byte { return zeros })
		m.set(step.Patch.Lost, allLost)
		step.From.Pulled, c.Pushed, c.Verified = step.From.Pulled || step.Action == Pull, c.Pushed || step.Action == Push, true
	default:
		panic(fmt.Sprint("the model has no action ", step.Action))
	}
	return c
}

// sweep purges the quarantines as the sweeper does once the primary's copy is whole.
func (s *scene) sweep() {
	d := s.disks[s.Members[0]].digest(true)
	if !live(s.owner) || d.Unknown != "" || d.Length < s.owner.Object.End || len(d.Lost)+len(d.Bad)+len(d.Guessed) > 0 {
		return
	}
	for _, m := range s.disks {
		m.quarantined = m.held
	}
}

// variants returns every copy of that generation with up to two such blocks.
func variants(generation, kinds string) (copies []string) {
	for _, a := range kinds {
		copies = append(copies, generation+string(a))
		for _, b := range kinds {
			copies = append(copies, generation+string(a)+string(b))
		}
	}
	return copies
}

// TestEveryStateOfThreeCopies has one or two members, and a joiner that has missed a write or not.
func TestEveryStateOfThreeCopies(t *testing.T) {
	unreadable := []string{absent, headless, garbled, "1RR?"}
	members := slices.Concat(unreadable, variants("1", "Rbwgl"))
	upToDate := slices.Concat(unreadable, variants("1", "Rbl"), []string{"0RRs", "1RRs"})
	behind := slices.Concat(upToDate, []string{"1ss", "1Rs", "1sR", "1s", "0ss", "0s", "2ss"})
	for _, primary := range members {
		for _, follower := range append([]string{""}, members...) {
			group := slices.DeleteFunc([]string{primary, follower}, func(text string) bool { return text == "" })
			for _, joiner := range upToDate {
				checkScene(t, group, joiner, 6, liveOwner())
			}
			for _, joiner := range behind {
				checkScene(t, group, joiner, 5, liveOwner())
				checkScene(t, group, joiner, 6, &wire.Owner{})
			}
		}
	}
}

func checkScene(t *testing.T, members []string, joiner string, until uint64, owner *wire.Owner) {
	checkSceneWith(t, members, joiner, until, owner, true)
	// Only a guess is treated differently while no server is away.
	if slices.ContainsFunc(members, func(text string) bool { return text[0] == '1' && strings.ContainsRune(text, guessed) }) {
		checkSceneWith(t, members, joiner, until, owner, false)
	}
}

func checkSceneWith(t *testing.T, members []string, joiner string, until uint64, owner *wire.Owner, away bool) {
	before, s := newScene(members, joiner, until, owner), newScene(members, joiner, until, owner)
	s.Away = away
	s.Members[0].Verified, s.Members[0].Digest = true, s.disks[s.Members[0]].digest(true)
	fail := func(problem string, i int) {
		var after []string
		for _, c := range s.copies() {
			after = append(after, fmt.Sprintf("%s %s", s.disks[c].blocks, s.disks[c].quarantined))
		}
		t.Fatalf("members %v, joiner %s until %d, owner %v: block %d %s: %q", members, joiner, until, owner.Ownership, i, problem, after)
	}
	if !s.play() {
		fail("is never done", 0)
	}
	s.sweep()
	trusted := before.Members
	if live(owner) && until > owner.Written {
		trusted = before.copies()
	}
	for i := range 2 {
		had := func(c *Copy) bool { return before.disks[c].keeps(i) }
		if slices.ContainsFunc(before.copies(), had) && !slices.ContainsFunc(s.copies(), func(c *Copy) bool { return s.disks[c].keeps(i) }) {
			fail("is destroyed", i)
		}
		repairable := slices.ContainsFunc(trusted, func(c *Copy) bool { return before.disks[c].gives(i, right) })
		for _, c := range s.copies() {
			switch m := s.disks[c]; {
			case m.gives(i, stale) || m.gives(i, zeros):
				fail("is served wrong", i)
			case repairable && !m.gives(i, right) && (c.Verified || !m.gives(i, bad)):
				fail("is not repaired", i)
			}
		}
	}
}

func TestGuessInAPartlyLostBlockIsPushedOnce(t *testing.T) {
	digest := func() *wire.Digest {
		return &wire.Digest{Exists: true, Length: 4096, Sums: []uint32{5}, Lost: from(0, 100)}
	}
	joiner := &Copy{Digest: digest(), Joining: true}
	joiner.Guessed = from(0, 4096)
	p := &Page{Members: []*Copy{{Digest: digest()}}, Joiners: []*Copy{joiner}, CatchUp: true}
	if step := p.Next(); step == nil || step.Action != Push {
		t.Fatalf("the first step is %+v, want a push", step)
	}
	joiner.Pushed = true
	if step := p.Next(); step != nil {
		t.Errorf("the push is followed by %+v", step)
	}
}

// A write that a full follower has refused may have reached another follower.
func TestPrimaryIsFilledBeforeAFollowerGrows(t *testing.T) {
	s := newScene([]string{"1Rl", "1RR", "1R"}, absent, 0, liveOwner())
	for _, c := range s.Members {
		c.Verified = true
	}
	if step := s.Next(); step.Action != Pull || step.To != s.Members[0] {
		t.Errorf("the first step is %+v, want the primary's repair", step)
	}
}

func TestWhatMakesWay(t *testing.T) {
	gone, exact := &wire.Owner{Ownership: wire.Ownership_OWNERSHIP_GONE}, liveOwner()
	exact.ExactEnd = true
	for _, c := range []struct {
		name, primary, joiner string
		until                 uint64
		owner                 *wire.Owner
		// want has the blocks and the quarantine of the primary, then of the joiner.
		want string
	}{
		{"an old copy is overwritten by checked bytes", "1RR", "1ss", 5, liveOwner(), "RR [] RR []"},
		{"a deleted file's copy goes", absent, "1RR", 6, gone, " []  []"},
		{"even if it can't be read", headless, headless, 6, gone, " []  []"},
		{"one of nobody's is kept", absent, "1RR", 6, &wire.Owner{}, " []  [RR]"},
		{"a current one repairs a bad header", headless, "1RR", 6, liveOwner(), "RR [RR] RR []"},
		{"an outdated one does not", headless, "1Rs", 5, liveOwner(), "RR [] ll [Rs]"},
		{"a wrong header makes way all the same", garbled, "1Rs", 5, liveOwner(), "ll [RR] ll [Rs]"},
		{"unless its file is unknown", garbled, absent, 0, &wire.Owner{}, "RR [] l []"},
		{"a new copy of what can't be read is lost", headless, absent, 0, liveOwner(), "RR [] ll []"},
		{"a cut needs no quarantine", "1RR", "0sss", 5, liveOwner(), "RR [] RR []"},
		{"unless the primary is short", "1R", "0sss", 5, liveOwner(), "R [] R [sss]"},
		{"bytes past an exact end need none either", "1RR", "1sss", 5, exact, "RR [] RR []"},
		{"but those past any other end do", "1RR", "1sss", 5, liveOwner(), "RR [] RR [sss]"},
		{"and so do those that the primary lacks", "1R", "1sss", 5, exact, "R [] R [sss]"},
		{"an older generation gives way", "0ss", "1RR", 6, liveOwner(), "RR [ss] RR []"},
		{"a sum that matches is proof", "1bR", "1Rs", 5, liveOwner(), "RR [] RR []"},
		{"a wiped sum punches no hole", "1wR", "1Rs", 5, liveOwner(), "wR [] lR [Rs]"},
	} {
		s := newScene([]string{c.primary}, c.joiner, c.until, c.owner)
		if strings.Contains(c.primary, "b") {
			s.Members[0].Digest = s.disks[s.Members[0]].digest(true)
		}
		ended := s.play()
		p, j := s.disks[s.Members[0]], s.disks[s.Joiners[0]]
		if got := fmt.Sprintf("%s %s %s %s", p.blocks, p.quarantined, j.blocks, j.quarantined); !ended || got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestWhatALeaverMayDelete(t *testing.T) {
	for _, c := range []struct {
		primary, leaver string
		want            bool
	}{
		{"1RR", "1ss", true}, {"1RR", "0sss", true}, {"1RR", headless, true}, {"1Rl", "1Rl", true}, {"1Rb", "1Rb", true},
		{absent, "1RR", false}, {headless, "1RR", false}, {"1Rb", "1RR", false}, {"1Rl", "1Rs", false}, {"1Rg", "1RR", false},
		{"1R", "1RR", false}, {"1R", "0ss", false}, {"0ss", "1RR", false}, {"1Rl", headless, false}, {"1Rl", "1RR?", false},
	} {
		if got := replaces(0, parseCopy(c.primary).digest(true), parseCopy(c.leaver).digest(true), liveOwner()); got != c.want {
			t.Errorf("with %s on the primary, deleting %s is allowed: %v", c.primary, c.leaver, got)
		}
	}
}
