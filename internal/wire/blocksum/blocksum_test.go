package blocksum

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMatchAllFindsAnyChangeInAnyPieces(t *testing.T) {
	content := make([]byte, 4*Size+100)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	clear(content[Size : 2*Size])
	var sums []uint32
	for block := range slices.Chunk(content, Size) {
		sums = append(sums, Of(block))
	}
	sums[1] = Hole
	for _, size := range []int{1, 1000, Size, Size + 1, len(content)} {
		pieces := slices.Collect(slices.Chunk(content, size))
		if !MatchAll(pieces, sums) || MatchAll(pieces, sums[:4]) || MatchAll(pieces, append(sums, Hole)) {
			t.Errorf("in pieces of %d, the right sums fail, or too few or too many pass", size)
		}
		for at := 0; at < len(content); at += 97 {
			content[at]++
			if MatchAll(pieces, sums) {
				t.Errorf("in pieces of %d, a wrong byte at %d passes", size, at)
			}
			content[at]--
		}
	}
}
