package meta

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/damage"
)

// fileNow returns the durable inode, or nil if it is gone or damaged.
func (c *checker) fileNow(ino uint64) (*wire.Inode, error) {
	n, err := c.storedInode(ino)
	if wire.CodeOf(err) == wire.Code(syscall.EIO) {
		return nil, nil
	}
	return n, err
}

// holds reports whether the object is one of the file's.
func holds(n *wire.Inode, group uint32, f *wire.Finding) bool {
	return damage.Holds(n, &wire.Object{Ino: f.Ino, Index: f.Index, Group: group})
}

// countObject notes an object as seen. It returns false only for one that no
// file has, or ever will: an inode's objects pass only between inodes that exist,
// and the groups of a file that has objects are fixed.
func (c *checker) countObject(group uint32, f *wire.Finding) (owned bool, err error) {
	c.findings.Lock()
	c.totals.Objects++
	c.totals.Verified += uint64(f.Verified)
	c.findings.Unlock()
	t := c.owner(f.Ino)
	if t == nil {
		return c.madeSince(f.Ino), nil
	}
	n, err := c.fileNow(t.ino)
	switch {
	case err != nil || t.kind == 0 || n == nil || n.ObjectIno() != f.Ino:
		return true, err
	case !holds(n, group, f):
		return n.IsRegular() && !hasObjects(n), nil
	case f.Index < lastBit && (len(n.Ends) == 0 || f.Length >= n.Ends[f.Index]):
		c.findings.Lock()
		t.unseen &^= 1 << f.Index
		c.findings.Unlock()
	}
	return true, nil
}

// madeSince reports whether objects of that name are of a file that is newer than the census.
func (c *checker) madeSince(name uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return wire.InodeOfName(name) >= c.census.super.NextIno && c.names.Issued(name)
}

// checkStrays reports objects, named after one inode, that belong to no file and
// that nothing is going to delete.
func (c *checker) checkStrays(group uint32, strays []*wire.Finding) error {
	if len(strays) == 0 || c.options.Scrub {
		return nil
	}
	name := strays[0].Ino
	key, queued := choreTable.key(uint64(group), name), new(wire.Chore)
	var deleted bool
	err := c.run(c.ctx, 0, func(tx *txn) (err error) {
		if deleted, err = c.owners.wasDeleted(tx, name); err == nil {
			_, err = tx.get(key, queued)
		}
		return err
	})
	if err != nil || queued.Delete {
		return err
	}
	// A chore goes only after its objects, so these are not the ones of a chore just done.
	chore := &wire.Chore{Ino: wire.InodeOfName(name), Delete: true}
	var used int64
	for _, f := range strays {
		object := &wire.Object{Ino: f.Ino, Index: f.Index, Group: group}
		digest, err := askGroup(c, group, c.objects.Digest, object)
		if err != nil {
			return err
		}
		if digest.Exists || digest.Unknown != "" {
			chore.Objects, used = append(chore.Objects, object), used+digest.Used
		}
	}
	if len(chore.Objects) == 0 {
		return nil
	}
	p := problem(wire.ProblemKind_PROBLEM_KIND_ORPHANED, 0, "%d bytes in group %d are named after inode %d (%x in hex), and belong to no file", used, group, chore.Ino, name)
	// Objects that their own file does not know were written in a history that has been lost.
	newer := !deleted || c.owner(name) != nil
	switch {
	case newer && chore.Ino < c.census.super.RestoredIno:
		p.Kind, p.Detail = wire.ProblemKind_PROBLEM_KIND_NEWER, p.Detail+" of the restored backup"
	case newer:
		p.Kind, p.Detail = wire.ProblemKind_PROBLEM_KIND_NEWER, p.Detail+" that this metadata has known"
	}
	if c.options.Repair && len(c.damaged) == 0 && (!newer || c.options.DeleteNewer) {
		err = c.run(c.ctx, 0, func(tx *txn) (err error) {
			p.Repaired, err = c.deleteStrays(tx, chore)
			return err
		})
	}
	return errors.Join(err, c.report(p))
}

// deleteStrays queues a chore, unless a file has one of its objects now or could have.
func (c *checker) deleteStrays(tx *txn, chore *wire.Chore) (bool, error) {
	name := chore.Objects[0].Ino
	n, sure, err := c.owners.fileOf(tx, name)
	if !sure {
		return false, err
	}
	waiting, err := tx.raw(choreKey(chore.Objects[0]))
	switch {
	case err != nil:
		return false, err
	case name == wire.InodeOfName(name) && name >= tx.super.NextIno:
		return false, nil // a new file could get that name before the chore is done
	case n == nil:
		c.owners.noteDeleted(tx, name)
	case waiting != nil || !hasObjects(n) || slices.ContainsFunc(chore.Objects, func(o *wire.Object) bool { return damage.Holds(n, o) }):
		// A file that has other objects in this group may have a cut waiting for them.
		return false, nil
	}
	tx.queueChore(chore)
	return true, nil
}

// checkUnseen looks for each written object that the walks did not find whole.
func (c *checker) checkUnseen() error {
	for i := range c.inodes {
		if t := &c.inodes[i]; t.unseen != 0 {
			if err := errors.Join(c.checkFile(t), c.ctx.Err()); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkFile reports the file's worst object. An end is stored only after the
// write, so an object can be short of it only by damage or a later truncation.
func (c *checker) checkFile(t *tally) error {
	n, err := c.fileNow(t.ino)
	if err != nil || n == nil {
		return err
	}
	var worst *wire.Problem
	var missing []*wire.Damage
	for index, end := range n.Ends {
		if end == 0 || t.unseen&(1<<min(index, lastBit)) == 0 {
			continue
		}
		p, err := c.checkObject(n, index)
		if err != nil {
			return err
		}
		if p.GetKind() == wire.ProblemKind_PROBLEM_KIND_MISSING {
			missing = append(missing, damageTo(n, index))
		}
		if p != nil && (worst == nil || worst.Kind == wire.ProblemKind_PROBLEM_KIND_UNAVAILABLE) {
			worst = p
		}
	}
	if worst == nil {
		return nil
	}
	var now *wire.Inode
	err = c.run(c.ctx, 0, func(tx *txn) (err error) {
		now, err = tx.readInode(n.Ino)
		return err
	})
	switch {
	case errors.Is(err, syscall.ESTALE):
		return nil
	case err != nil || now.Nlink == 0 || now.ObjectIno() != n.ObjectIno() || now.Generation != n.Generation:
		return err
	}
	return errors.Join(c.damage.Record(c.ctx, missing), c.report(worst))
}

// damageTo describes damage at a place in an object that the record's first review will find.
func damageTo(n *wire.Inode, index int) *wire.Damage {
	return &wire.Damage{Object: &wire.Object{Ino: n.ObjectIno(), Index: uint32(index), Group: n.Groups[index]}}
}

func (c *checker) checkObject(n *wire.Inode, index int) (*wire.Problem, error) {
	group := n.Groups[index]
	where := fmt.Sprintf("object %d in group %d", index, group)
	if !c.unavailable[group] {
		digest, err := askGroup(c, group, c.objects.Digest, &wire.Object{Ino: n.ObjectIno(), Index: uint32(index), Group: group})
		switch {
		case err != nil:
			if err := c.unlessUnavailable(group, err); err != nil {
				return nil, err
			}
		case digest.Unknown != "":
			return problem(wire.ProblemKind_PROBLEM_KIND_UNAVAILABLE, n.Ino, "%s can't be read: %s", where, digest.Unknown), nil
		case !digest.Exists:
			return problem(wire.ProblemKind_PROBLEM_KIND_MISSING, n.Ino, "%s is gone", where), nil
		case digest.Length < n.Ends[index] && digest.Generation <= n.Generation:
			return problem(wire.ProblemKind_PROBLEM_KIND_MISSING, n.Ino, "%s has %d of its %d bytes", where, digest.Length, n.Ends[index]), nil
		default:
			return nil, nil
		}
	}
	return problem(wire.ProblemKind_PROBLEM_KIND_UNAVAILABLE, n.Ino, "%s can't be reached", where), nil
}
