package meta

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// lostAndFound is the folder, in the root, for inodes that no path leads to.
const lostAndFound = "lost+found"

// checkCounts compares each inode that has a name with what the entries say of it.
func (c *checker) checkCounts() error {
	for i := range c.inodes {
		t := &c.inodes[i]
		if t.kind == 0 || t.names == 0 && t.ino != wire.RootIno {
			continue
		}
		detail := t.miscount()
		if detail == "" {
			continue
		}
		err := c.mend(problem(wire.ProblemKind_PROBLEM_KIND_COUNT, t.ino, "%s", detail), func(tx *txn) error {
			n, err := tx.unchanged(t)
			if err == nil {
				err = tx.prepare(change{inode: n})
			}
			if err == nil {
				tx.recount(n, t)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	stored, counted := c.census.super.Inodes, uint64(len(c.inodes))
	if stored == counted {
		return nil
	}
	return c.mend(problem(wire.ProblemKind_PROBLEM_KIND_COUNT, 0, "there are %d inodes, but %d are counted", counted, stored), func(tx *txn) error {
		tx.super.Inodes += counted - stored
		tx.appendState()
		return nil
	})
}

func (t *tally) trueNlink() uint32 {
	if t.isDir() {
		return 2 + t.subfolders
	}
	return max(t.names, 1)
}

func (t *tally) trueParent() uint64 {
	if t.ino == wire.RootIno {
		return t.ino
	}
	return t.dir
}

func (t *tally) miscount() string {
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

// recount makes an inode that has a name, or is about to, agree with the entries.
func (tx *txn) recount(n *wire.Inode, t *tally) {
	n.Nlink, n.Unnamed = t.trueNlink(), false
	if n.IsDir() {
		n.Size, n.Parent = t.entries, t.trueParent()
	}
	tx.adopt(n)
	tx.touch(n)
}

// reach is how far the search for cycles of folders has come with an inode.
type reach uint8

const (
	unvisited reach = iota
	onTheWay
	visited
)

// checkReach finds the top of each tree that is cut off from the root: an inode
// without a name, or one folder of a cycle.
func (c *checker) checkReach() error {
	for i := range c.inodes {
		t := &c.inodes[i]
		var detail string
		switch {
		case t.kind == 0 || t.ino == wire.RootIno || t.names == 0 && t.orphan && t.entries == 0:
			continue
		case t.names == 0:
			detail = "it has no name"
		default:
			if t = c.cycleAbove(t); t == nil {
				continue
			}
			detail = "the folder is inside itself"
		}
		p := problem(wire.ProblemKind_PROBLEM_KIND_UNREACHABLE, t.ino, "%s, and belongs in /%s/%s", detail, lostAndFound, foundName(t))
		if err := c.mend(p, func(tx *txn) error { return tx.rescue(t) }); err != nil {
			return err
		}
	}
	return nil
}

func foundName(t *tally) string { return fmt.Sprint("inode-", t.ino) }

// cycleAbove returns a folder of the cycle that t hangs from, the first time that it is met.
func (c *census) cycleAbove(t *tally) (member *tally) {
	up := func(t *tally) *tally {
		if t.ino == wire.RootIno {
			return nil
		}
		return c.find(t.dir)
	}
	top := t
	for ; top != nil && top.reach == unvisited; top = up(top) {
		top.reach = onTheWay
	}
	if top != nil && top.reach == onTheWay {
		member = top
	}
	for ; t != nil && t.reach == onTheWay; t = up(t) {
		t.reach = visited
	}
	return member
}

// rescue gives an inode a name in lost+found, in place of any that it has.
func (tx *txn) rescue(t *tally) error {
	n, err := tx.unchanged(t)
	if err != nil {
		return err
	}
	var old place
	if t.names > 0 {
		entry := new(wire.Entry)
		if _, err := tx.get(listTable.key(t.dir, t.cookie), entry); err != nil {
			return err
		}
		if old, err = tx.find(&wire.Name{Dir: t.dir, Name: entry.Name}); err != nil {
			return err
		}
		if old.child != n {
			return errMoved
		}
	}
	home, err := tx.find(&wire.Name{Dir: wire.RootIno, Name: []byte(lostAndFound)})
	if err != nil {
		return err
	}
	to := place{name: &wire.Name{Name: []byte(foundName(t))}}
	if home.child != nil {
		to.name.Dir = home.child.Ino
		if to, err = tx.findFree(to.name); errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EEXIST) {
			return fmt.Errorf("/%s is in the way: rename it", lostAndFound)
		} else if err != nil {
			return err
		}
	}
	if err := tx.prepare(change{inode: home.dir}, change{inode: to.dir}, change{inode: old.dir}, change{n, old.name}); err != nil {
		return err
	}
	if to.dir == nil {
		to.dir = tx.newInode(syscall.S_IFDIR|0o700, home.dir.Uid, home.dir.Gid)
		to.dir.Nlink, to.dir.Tree = 2, home.dir.Tree
		tx.attach(home, to.dir)
	}
	tx.recount(n, t)
	if old.child != nil {
		tx.detach(old)
	}
	tx.attach(to, n)
	return nil
}
