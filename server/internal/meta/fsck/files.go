package fsck

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
)

// fileNow returns the durable inode, or nil if it is gone or damaged.
func (c *checker) fileNow(ino uint64) (*wire.Inode, error) {
	n, err := c.Files.Inodes.Stored(ino)
	if records.IsDamaged(err) {
		return nil, nil
	}
	return n, err
}

// holds reports whether the object is one of the file's.
func holds(n *wire.Inode, group uint32, f *wire.Finding) bool {
	return files.Holds(n, &wire.Object{Ino: f.Ino, Index: f.Index, Group: group})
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
		return c.madeSince(f.Ino) || c.history.Claims(f.Ino), nil
	}
	n, err := c.fileNow(t.ino)
	switch {
	case err != nil || t.kind == 0 || n == nil || n.ObjectIno() != f.Ino:
		return true, err
	case isLayer(f.Index) && files.MayHold(n, &wire.Object{Ino: f.Ino, Index: f.Index, Group: group}):
		layer, _ := wire.SplitIndex(f.Index)
		return n.Layer(layer) != nil, nil
	case !holds(n, group, f):
		return n.IsRegular() && !inodes.HasObjects(n), nil
	case f.Index < lastBit && f.Length >= n.EndOf(int(f.Index)):
		c.findings.Lock()
		t.unseen &^= 1 << f.Index
		c.findings.Unlock()
	}
	return true, nil
}

// checkUnseen looks for each written object that the walks did not find whole.
func (c *checker) checkUnseen() error {
	for i := range c.infos {
		if t := &c.infos[i]; t.unseen != 0 {
			if err := errors.Join(c.checkFile(t), c.ctx.Err()); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkFile reports the file's worst object. An end is stored only after the
// write, so an object can be short of it only by damage or a later truncation.
func (c *checker) checkFile(t *inodeInfo) error {
	n, err := c.fileNow(t.ino)
	if err != nil || n == nil {
		return err
	}
	var worst *wire.Problem
	var missing []*wire.Damage
	for _, index := range files.Indexes(n) {
		if endOf(n, index) == 0 || t.unseen&(1<<min(index, lastBit)) == 0 {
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
	err = c.Files.Run(c.ctx, 0, func(tx *files.Tx) (err error) {
		now, err = tx.Inodes.Read(n.Ino)
		return err
	})
	switch {
	case errors.Is(err, syscall.ESTALE):
		return nil
	case err != nil || !wanted(now) || now.ObjectIno() != n.ObjectIno() || now.Generation != n.Generation || !slices.Equal(files.Indexes(now), files.Indexes(n)):
		return err
	case now.InTrash() && !now.HasHistory:
		return c.Damage.Record(c.ctx, missing) // which shows once the file is restored
	case now.Parity != nil && len(missing) > 0:
		return c.reportWithParity(now, worst, missing)
	}
	return errors.Join(c.Damage.Record(c.ctx, missing), c.report(worst))
}

// damageTo describes damage at a place in an object that the record's first review will find.
func damageTo(n *wire.Inode, index uint32) *wire.Damage {
	_, of := wire.SplitIndex(index)
	return &wire.Damage{Object: &wire.Object{Ino: n.ObjectIno(), Index: index, Group: n.GroupOf(int(of))}}
}

// wanted is false for a file that only waits to be deleted.
func wanted(n *wire.Inode) bool { return n.Nlink+n.TrashLinks > 0 || n.HasHistory || n.Retained }

func isLayer(index uint32) bool {
	layer, _ := wire.SplitIndex(index)
	return layer != 0
}

// endOf returns how long one of the objects of a file, or of its layers, must be.
func endOf(n *wire.Inode, index uint32) int64 {
	if layer, of := wire.SplitIndex(index); layer != 0 {
		return n.Layer(layer).Length(of)
	}
	return n.EndOf(int(index))
}

func describeObject(index, group uint32) string {
	if layer, of := wire.SplitIndex(index); layer != 0 {
		return fmt.Sprintf("what snapshots have saved of object %d in group %d (layer %d)", of, group, layer)
	}
	return fmt.Sprintf("object %d in group %d", index, group)
}

func (c *checker) checkObject(n *wire.Inode, index uint32) (*wire.Problem, error) {
	object := damageTo(n, index).Object
	group, end := object.Group, endOf(n, index)
	where := describeObject(index, group)
	if !c.unavailable[group] {
		digest, err := askGroup(c, group, c.Objects.Digest, object)
		switch {
		case err != nil:
			if err := c.unlessUnavailable(group, err); err != nil {
				return nil, err
			}
		case digest.Unknown != "":
			return problem(wire.ProblemKind_PROBLEM_KIND_UNAVAILABLE, n.Ino, "%s can't be read: %s", where, digest.Unknown), nil
		case !digest.Exists:
			return problem(wire.ProblemKind_PROBLEM_KIND_MISSING, n.Ino, "%s is gone", where), nil
		case digest.Length < end && digest.Generation <= n.Generation:
			return problem(wire.ProblemKind_PROBLEM_KIND_MISSING, n.Ino, "%s has %d of its %d bytes", where, digest.Length, end), nil
		default:
			return nil, nil
		}
	}
	return problem(wire.ProblemKind_PROBLEM_KIND_UNAVAILABLE, n.Ino, "%s can't be reached", where), nil
}
