package meta

import (
	"slices"
	"time"
)

// restarted takes account of a new process of a server. fate is what that does
// to a group of which it is a member.
func (tx *txn) restarted(id uint32, fate func(draft, uint32)) {
	for _, g := range tx.cluster.sortedGroups() {
		tx.redraft(g, func(d draft) {
			if g.Joiner(id) != nil {
				d.setAbsent(id)
			} else if slices.Contains(g.Members, id) {
				fate(d, id)
			}
			if id == g.Primary() && len(g.Holders()) > 1 {
				// A new epoch fences what the last process had sent to the others.
				d.PrimarySince = tx.super.MapVersion + 1
			}
		})
		if slices.Contains(g.Holders(), id) {
			g.drops, g.rejoinAt = 0, time.Time{}
		}
	}
}

// emptied is the fate of a member that has lost everything.
func (d draft) emptied(id uint32) {
	if len(d.Members) == 1 {
		d.Losses++
		return
	}
	d.setAbsent(id)
	d.reviewShaken()
}

// shake is the fate of a member that has lost its unsynced writes. It can't be
// dropped at once: the power may have failed for all, and the others' disks may
// never come back.
func (d draft) shake(id uint32) {
	d.remove(id)
	d.Members, d.Shaken = append(d.Members, id), append(d.Shaken, id)
	d.reviewShaken()
}

// reviewShaken drops the shaken members once one that has every write is up.
// If there is none left, the group goes on with what was synced.
func (d draft) reviewShaken() {
	switch sound := d.Sound(); {
	case len(d.Shaken) == 0:
	case len(sound) == 0:
		// A new term has the copies compared, and those of the joiners anew.
		d.Losses, d.Shaken, d.PrimarySince = d.Losses+1, nil, d.tx.super.MapVersion+1
	case slices.ContainsFunc(sound, d.up):
		for _, id := range slices.Clone(d.Shaken) {
			d.setAbsent(id)
		}
	}
}
