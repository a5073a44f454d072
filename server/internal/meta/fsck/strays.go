package fsck

import (
	"errors"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// madeSince reports whether objects of that name are of a file that may be newer than the snapshot.
func (c *checker) madeSince(name uint64) (issued bool) {
	if c.unused.Has(wire.InodeOfName(name)) {
		c.db.Locked(func() { issued = c.Cluster.Numbers.Issued(name) })
	}
	return issued
}

// checkStrays reports objects, all of one name, that belong to no file and that nothing is
// going to delete.
func (c *checker) checkStrays(group uint32, strays []*wire.Finding) error {
	if len(strays) == 0 || c.options.Scrub {
		return nil
	}
	name := strays[0].Ino
	var deleted, accounted, layers bool
	err := c.db.Run(c.ctx, func(tx *txn.Tx) (err error) {
		if accounted, err = c.accountedFor(tx, group, name); err == nil {
			deleted, err = c.Owners.WasDeleted(tx, name)
		}
		if err == nil && c.owner(name) != nil {
			strays, layers, err = c.withoutNeededLayers(tx, group, strays)
		}
		return err
	})
	if err != nil || accounted || len(strays) == 0 {
		return err
	}
	// A pending delete goes only after its objects, so these are not the ones of a delete just done.
	deletion, used, err := c.deletionOf(group, strays)
	if err != nil || len(deletion.Objects) == 0 {
		return err
	}
	p := problem(wire.ProblemKind_PROBLEM_KIND_ORPHANED, 0, "%d bytes in group %d are named after inode %d (%x in hex), and belong to no file", used, group, deletion.Ino, name)
	// Objects that their own file does not know were written in a history that has been lost.
	newer := !layers && (!deleted || c.owner(name) != nil)
	switch {
	case newer && deletion.Ino < c.restoredIno:
		p.Kind, p.Detail = wire.ProblemKind_PROBLEM_KIND_NEWER, p.Detail+" of the restored backup"
	case newer:
		p.Kind, p.Detail = wire.ProblemKind_PROBLEM_KIND_NEWER, p.Detail+" that this metadata has known"
	}
	if c.options.Repair && len(c.damaged) == 0 && (!newer || c.options.DeleteNewer) {
		err = c.db.Run(c.ctx, func(tx *txn.Tx) (err error) {
			p.Repaired, err = c.deleteStrays(tx, deletion)
			return err
		})
	}
	return errors.Join(err, c.report(p))
}

// withoutNeededLayers leaves out the layers that a file has got since the walk, or that a restore may
// have hidden from it. onlyLayers says that the rest are layers which it has deleted.
func (c *checker) withoutNeededLayers(tx *txn.Tx, group uint32, strays []*wire.Finding) (rest []*wire.Finding, onlyLayers bool, _ error) {
	file, _, err := c.Owners.Find(tx, strays[0].Ino)
	if file.Inode == nil {
		return strays, false, err
	}
	onlyLayers = true
	for _, f := range strays {
		switch o := (&wire.Object{Ino: f.Ino, Index: f.Index, Group: group}); {
		case file.HasDeleted(o) && !slices.ContainsFunc(file.Inode.Layers, (*wire.Layer).GetDeleted):
			rest = append(rest, f)
		case !isLayer(f.Index) || !files.MayHold(file.Inode, o):
			rest, onlyLayers = append(rest, f), false
		}
	}
	return rest, onlyLayers, nil
}

// accountedFor reports whether the objects of that name in a group are about to be deleted, or
// are those of a file in another namespace.
func (c *checker) accountedFor(tx *txn.Tx, group uint32, name uint64) (bool, error) {
	if queued, err := c.Files.Pending.Get(tx, group, name); err != nil || queued.GetDelete() {
		return err == nil, err
	}
	return c.Owners.Elsewhere(tx, c.Files, name)
}

// deletionOf returns the deletion of those of the strays that still exist, and the bytes that they take.
func (c *checker) deletionOf(group uint32, strays []*wire.Finding) (deletion *wire.PendingOp, used int64, _ error) {
	deletion = &wire.PendingOp{Ino: wire.InodeOfName(strays[0].Ino), Delete: true}
	for _, f := range strays {
		object := &wire.Object{Ino: f.Ino, Index: f.Index, Group: group}
		digest, err := askGroup(c, group, c.Objects.Digest, object)
		if err != nil {
			return nil, 0, err
		}
		if digest.Exists || digest.Unknown != "" {
			deletion.Objects, used = append(deletion.Objects, object), used+digest.Used
		}
	}
	return deletion, used, nil
}

// deleteStrays queues a deletion, unless a file has one of its objects now or could have.
func (c *checker) deleteStrays(tx *txn.Tx, deletion *wire.PendingOp) (bool, error) {
	name := deletion.Objects[0].Ino
	file, sure, err := c.Owners.Find(tx, name)
	if !sure {
		return false, err
	}
	waiting, err := c.Files.Pending.Get(tx, deletion.Objects[0].Group, name)
	switch n := file.Inode; {
	case err != nil:
		return false, err
	case name == wire.InodeOfName(name) && c.Cluster.Numbers.Unused().Has(name):
		return false, nil // a new file could get that name before the deletion is done
	case n == nil:
		c.Owners.NoteDeleted(tx, name)
	case waiting != nil || !inodes.HasObjects(n) || slices.ContainsFunc(deletion.Objects, func(o *wire.Object) bool { return files.Holds(n, o) }):
		// A file that has other objects in this group may have a truncate waiting for them.
		return false, nil
	}
	c.Files.Pending.Add(tx, deletion)
	return true, nil
}
