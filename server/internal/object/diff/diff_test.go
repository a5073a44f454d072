package diff

import (
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

var second = span.Of(format.BlockSize, 2*format.BlockSize)

func TestPatchesPreferProvenBlocks(t *testing.T) {
	block := span.Set{second}.Wire()
	copyWith := func(sum uint32, guessed, bad []*wire.Span) *wire.Digest {
		return &wire.Digest{Exists: true, Length: 2 * format.BlockSize, Sums: []uint32{5, sum}, Guessed: guessed, Bad: bad}
	}
	good, other, guess, sameGuess, bad := copyWith(7, nil, nil), copyWith(9, nil, nil), copyWith(8, block, nil), copyWith(7, block, nil), copyWith(7, nil, block)
	for name, c := range map[string]struct {
		patch  Patch
		copies bool
	}{
		"pull over a guess":           {Pull(0, guess, good), true},
		"pull a guess over damage":    {Pull(0, bad, guess), false},
		"pull a guess over a guess":   {Pull(0, sameGuess, guess), false},
		"pull from an unknown copy":   {Pull(0, guess, &wire.Digest{Unknown: "why"}), false},
		"last resort for damage":      {PullGuessed(0, bad, guess), true},
		"last resort for no damage":   {PullGuessed(0, good, guess), false},
		"push a guess over proof":     {Push(0, guess, good, false), false},
		"push a guess over damage":    {Push(0, guess, bad, false), true},
		"push a guess to a joiner":    {Push(0, guess, good, true), true},
		"push over a guess":           {Push(0, good, guess, false), true},
		"push over an equal guess":    {Push(0, good, sameGuess, false), true},
		"old copy with the same sum":  {PullMatching(0, bad, good), true},
		"old copy with another sum":   {PullMatching(0, bad, other), false},
		"old copy with a guess":       {PullMatching(0, bad, sameGuess), false},
		"old copy for a bad guess":    {PullMatching(0, copyWith(7, block, block), good), false},
		"old copy that is bad itself": {PullMatching(0, bad, bad), false},
	} {
		if got := span.FromWire(c.patch.Data); slices.Equal(got, span.Set{second}) != c.copies || !c.copies && c.patch.Bytes() > 0 {
			t.Errorf("%s: %v", name, c.patch)
		}
	}
}

func TestOnlyAProvenBlockThatDiffersContradictsAGuess(t *testing.T) {
	block := span.Set{second}.Wire()
	live := &wire.Digest{Length: second.Hi, Sums: []uint32{5, 8}, Guessed: block}
	for name, c := range map[string]struct {
		old  *wire.Digest
		want bool
	}{
		"another sum":    {&wire.Digest{Length: second.Hi, Sums: []uint32{5, 7}}, true},
		"a hole":         {&wire.Digest{Length: second.Hi, Sums: []uint32{5, format.Hole}}, true},
		"the same sum":   {&wire.Digest{Length: second.Hi, Sums: []uint32{6, 8}}, false},
		"another guess":  {&wire.Digest{Length: second.Hi, Sums: []uint32{5, 7}, Guessed: block}, false},
		"lost bytes":     {&wire.Digest{Length: second.Hi, Sums: []uint32{5, 7}, Lost: block}, false},
		"a shorter copy": {&wire.Digest{Length: second.Lo, Sums: []uint32{5}}, false},
	} {
		if got := Contradicts(0, c.old, live); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
