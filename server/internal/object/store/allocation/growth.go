package allocation

import (
	"cmp"
	"slices"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

// BlocksOf returns the blocks that the runs touch.
func BlocksOf(runs []*wire.Run) (blocks span.Set) {
	var pieces []span.Span
	for piece := range span.Pieces(runs) {
		if !piece.Empty() {
			pieces = append(pieces, piece.Widen(format.BlockSize))
		}
	}
	slices.SortFunc(pieces, func(a, b span.Span) int { return cmp.Compare(a.Lo, b.Lo) })
	for _, piece := range pieces {
		if last := len(blocks) - 1; last >= 0 && piece.Lo <= blocks[last].Hi {
			blocks[last].Hi = max(blocks[last].Hi, piece.Hi)
		} else {
			blocks = append(blocks, piece)
		}
	}
	return blocks
}

// Growth returns how much disk filling some blocks would add to an object of that length.
// data is nil for an object that does not exist.
func Growth(data disk.File, length int64, blocks span.Set) (need int64, _ error) {
	if len(blocks) == 0 {
		return 0, nil
	}
	// One look at the whole range mostly answers for all its pieces.
	whole, err := Of(data, span.Of(blocks[0].Lo, blocks[len(blocks)-1].Hi))
	if err != nil {
		return 0, err
	}
	if whole.Complete() {
		for _, missing := range whole.Missing {
			for _, part := range blocks.Within(missing) {
				need += part.Len()
			}
		}
		return need, nil
	}
	for _, piece := range blocks {
		survey, err := Of(data, piece)
		if err == nil && !survey.Complete() {
			// A filesystem that does not tell which blocks have disk still tells which have data.
			var holes int64
			holes, err = holesIn(data, length, piece)
			survey.Bytes = min(survey.Bytes, holes)
		}
		if need += survey.Bytes; err != nil {
			return 0, err
		}
	}
	return need, nil
}

// holesIn returns how many bytes of some blocks hold no data.
func holesIn(data disk.File, length int64, blocks span.Span) (int64, error) {
	holes := blocks.Len()
	for off, end := blocks.Lo, min(blocks.Hi, length); off < end; {
		from, err := data.NextData(off)
		if err != nil || from >= end {
			return holes, err
		}
		to, err := data.NextHole(from)
		if err != nil {
			return 0, err
		}
		written := span.Of(from, min(max(to, from+1), end)).Widen(format.BlockSize)
		holes, off = holes-written.Len(), written.Hi
	}
	return holes, nil
}
