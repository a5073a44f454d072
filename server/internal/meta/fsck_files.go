package meta

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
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
	return n.ObjectIno() == f.Ino && int(f.Index) < len(n.Groups) && n.Groups[f.Index] == group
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
		return f.Ino >= c.census.super.NextIno, nil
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

// checkStrays reports objects, named after one inode, that belong to no file and
// that nothing is going to delete.
func (c *checker) checkStrays(group uint32, strays []*wire.Finding) error {
	if len(strays) == 0 || c.options.Scrub {
		return nil
	}
	chore := &wire.Chore{Ino: strays[0].Ino, Delete: true}
	key := choreTable.key(uint64(group), chore.Ino)
	queued := new(wire.Chore)
	err := c.run(c.ctx, 0, func(tx *txn) error {
		_, err := tx.get(key, queued)
		return err
	})
	if err != nil || queued.Delete {
		return err
	}
	// A chore goes only after its objects, so these are not the ones of a chore just done.
	var used int64
	for _, f := range strays {
		object := &wire.Object{Ino: f.Ino, Index: f.Index, Group: group}
		digest, err := askGroup(c, group, c.objects.Digest, object)
		if err != nil {
			return err
		}
		if digest.Exists {
			chore.Objects, used = append(chore.Objects, object), used+digest.Used
		}
	}
	if len(chore.Objects) == 0 {
		return nil
	}
	p := problem(wire.ProblemKind_PROBLEM_KIND_ORPHANED, 0, "%d bytes in group %d are named after inode %d (%[3]x in hex), and belong to no file", used, group, chore.Ino)
	newer := chore.Ino < c.census.super.RestoredIno
	if newer {
		p.Kind, p.Detail = wire.ProblemKind_PROBLEM_KIND_NEWER, p.Detail+" of the restored backup"
	}
	if c.options.Repair && len(c.damaged) == 0 && (!newer || c.options.DeleteNewer) {
		err = c.run(c.ctx, 0, func(tx *txn) error {
			// A file that has other objects in this group may have a cut waiting for them.
			waiting, err := tx.raw(key)
			if p.Repaired = err == nil && (waiting == nil || c.owner(chore.Ino) == nil); p.Repaired {
				tx.queueChore(chore)
			}
			return err
		})
	}
	return errors.Join(err, c.report(p))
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
	for index, end := range n.Ends {
		if end == 0 || t.unseen&(1<<min(index, lastBit)) == 0 {
			continue
		}
		p, err := c.checkObject(n, index)
		if err != nil {
			return err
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
	return c.report(worst)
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
