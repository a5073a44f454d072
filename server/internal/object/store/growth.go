package store

import (
	"cmp"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/allocation"
)

// Growth returns the disk that an object takes, and how much filling the runs would add. Blocks
// that have been written or reserved add nothing.
func (s *Store) Growth(r Request, runs []*wire.Run) (used, need int64, err error) {
	blocks := blocksOf(runs)
	err = s.view(r, nil, func(o *object) (err error) {
		if used = o.used; len(blocks) > 0 {
			need, err = o.growth(blocks)
		}
		return err
	})
	return used, need, err
}

// blocksOf returns the blocks that the runs touch.
func blocksOf(runs []*wire.Run) (blocks span.Set) {
	var pieces []span.Span
	for piece := range span.Pieces(runs) {
		if !piece.Empty() {
			pieces = append(pieces, piece.Widen(blockSize))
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

func (o *object) growth(blocks span.Set) (need int64, _ error) {
	// One look at the whole range mostly answers for all its pieces.
	whole, err := allocation.Of(o.files.Data, span.Of(blocks[0].Lo, blocks[len(blocks)-1].Hi))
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
		survey, err := allocation.Of(o.files.Data, piece)
		if err == nil && !survey.Complete() {
			// A filesystem that does not tell which blocks have disk still tells which have data.
			var holes int64
			holes, err = o.holesIn(piece)
			survey.Bytes = min(survey.Bytes, holes)
		}
		if need += survey.Bytes; err != nil {
			return 0, err
		}
	}
	return need, nil
}

// holesIn returns how many bytes of some blocks hold no data.
func (o *object) holesIn(blocks span.Span) (int64, error) {
	holes := blocks.Len()
	for off, end := blocks.Lo, min(blocks.Hi, o.Length); off < end; {
		from, err := o.files.Data.NextData(off)
		if err != nil || from >= end {
			return holes, err
		}
		to, err := o.files.Data.NextHole(from)
		if err != nil {
			return 0, err
		}
		data := span.Of(from, min(max(to, from+1), end)).Widen(blockSize)
		holes, off = holes-data.Len(), data.Hi
	}
	return holes, nil
}
