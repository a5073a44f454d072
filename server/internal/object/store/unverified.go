package store

import (
	"slices"

	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/blockfile"
)

// verifyZones brings the sums of the unverified zones around s into line with their data. That is
// the part of the recovery from a power cut which waits until a zone is first used.
func (o *object) verifyZones(s span.Span) error {
	if !o.Unverified.Overlaps(s) {
		return nil
	}
	// The hole that follows takes no work, and would otherwise take syncs for each zone.
	zones := s.Widen(zoneSize)
	next, err := o.files.NextEntryOrData(zones.Hi)
	if err != nil {
		return err
	}
	zones.Hi = max(zones.Hi, span.RoundDown(next, zoneSize))
	verify := func(blocks span.Span) error {
		if o.key.IsLayer() {
			if err := o.files.DropTorn(span.Of(max(blocks.Lo, format.LayerStart), blocks.Hi), o.lose); err != nil {
				return err
			}
		}
		return o.files.Verify(blocks, o.Length, o.lose)
	}
	for _, blocks := range o.Unverified.Within(zones.Intersect(span.Of(0, span.RoundUp(o.Length, blockSize)))) {
		if err := blockfile.EachPage(blocks, o.files.NextEntryOrData, verify); err != nil {
			return err
		}
	}
	if err := o.flush(); err != nil {
		return err
	}
	// A full header can't split a range, so the shorter side is verified too.
	rest := slices.Clone(o.Unverified).Remove(zones)
	if len(rest) > format.MaxHeaderSpans {
		around := o.Unverified[o.Unverified.After(zones.Lo)]
		if zones.Lo-around.Lo < around.Hi-zones.Hi {
			return o.verifyZones(span.Of(around.Lo, zones.Hi))
		}
		return o.verifyZones(span.Of(zones.Lo, around.Hi))
	}
	o.Unverified = rest
	return o.syncHeader()
}
