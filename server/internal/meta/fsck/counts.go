package fsck

import (
	"fmt"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/quota"
)

// checkCounts compares each inode that has a name with what the entries say of it.
func (c *checker) checkCounts() error {
	for i := range c.infos {
		t := &c.infos[i]
		if t.kind == 0 || t.names == 0 && t.ino != wire.RootIno {
			continue
		}
		detail := t.miscount()
		if detail == "" {
			continue
		}
		err := c.repairAndReport(problem(wire.ProblemKind_PROBLEM_KIND_COUNT, t.ino, "%s", detail), func(tx *files.Tx) error {
			n, err := unchanged(tx, t)
			if err == nil {
				err = tx.Call.RecallInode(n)
			}
			if err == nil {
				correctCounts(tx, n, t)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	stored, counted := c.super.Inodes, uint64(len(c.infos))-c.shelved
	if stored == counted {
		return nil
	}
	return c.repairAndReport(problem(wire.ProblemKind_PROBLEM_KIND_COUNT, 0, "there are %d inodes, but %d are counted", counted, stored), func(tx *files.Tx) error {
		c.Files.Inodes.Counts.CorrectInodes(tx.Tx, int64(counted-stored))
		tx.CommitState()
		return nil
	})
}

func (t *inodeInfo) trueNlink() uint32 {
	if t.isDir() {
		return 2 + t.subfolders
	}
	return max(t.names, 1)
}

func (t *inodeInfo) trueParent() uint64 {
	if t.ino == wire.RootIno {
		return t.ino
	}
	return t.dir
}

func (t *inodeInfo) miscount() string {
	switch {
	case t.nlink != t.trueNlink():
		return fmt.Sprintf("the link count is %d, but should be %d", t.nlink, t.trueNlink())
	case t.orphan:
		return "it has a name, but is due to be deleted"
	case t.isDir() && t.size != t.entries:
		return fmt.Sprintf("the folder has %d entries, but counts %d", t.entries, t.size)
	case t.isDir() && t.parent != t.trueParent():
		return fmt.Sprintf("the folder is in inode %d, but names inode %d as its parent", t.trueParent(), t.parent)
	}
	return ""
}

// correctCounts makes an inode that has a name, or is about to, agree with the entries.
func correctCounts(tx *files.Tx, n *wire.Inode, t *inodeInfo) {
	n.Nlink, n.Unnamed, n.HiddenAt, n.Retained = t.trueNlink(), false, 0, false
	if n.IsDir() {
		n.Size, n.Parent = t.entries, t.trueParent()
	}
	tx.Inodes.Adopt(n)
	tx.Inodes.Touch(n)
}

// checkUsage compares the quotas' counts with the inodes.
func (c *checker) checkUsage() error {
	if len(c.damaged) > 0 {
		return nil // what a damaged inode takes is not known
	}
	for _, m := range c.usage.Miscounts() {
		whose := "the folder"
		if m.Stored.Tree == 0 {
			whose = quota.OwnerName(m.Stored)
		}
		p := problem(wire.ProblemKind_PROBLEM_KIND_COUNT, m.Stored.Folder, "%s has %d bytes in %d files%s, but its quota counts %d in %d",
			whose, m.True.Bytes, m.True.Files, quota.InPool(m.Stored), m.Stored.Bytes, m.Stored.Files)
		err := c.repairAndReport(p, func(tx *files.Tx) error {
			if !c.Quotas.Correct(tx.Tx, m) {
				return errMoved
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
