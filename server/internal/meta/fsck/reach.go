package fsck

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/sessions"
)

// lostAndFound is the folder, in the root, for inodes that no path leads to.
const lostAndFound = "lost+found"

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
	for i := range c.infos {
		t := &c.infos[i]
		var detail string
		switch {
		case t.kind == 0 || t.ino == wire.RootIno || t.names == 0 && (t.orphan || t.inTrash || t.retained) && t.entries == 0:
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
		if err := c.repairAndReport(p, func(tx *files.Tx) error { return c.rescue(tx, t) }); err != nil {
			return err
		}
	}
	return nil
}

func foundName(t *inodeInfo) string { return fmt.Sprint("inode-", t.ino) }

// cycleAbove returns a folder of the cycle that t hangs from, the first time that it is met.
func (s *snapshot) cycleAbove(t *inodeInfo) (member *inodeInfo) {
	up := func(t *inodeInfo) *inodeInfo {
		if t.ino == wire.RootIno {
			return nil
		}
		return s.find(t.dir)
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
func (c *checker) rescue(tx *files.Tx, t *inodeInfo) error {
	n, err := unchanged(tx, t)
	if err != nil {
		return err
	}
	var old inodes.Place
	if t.names > 0 {
		entry := new(wire.Entry)
		if _, err := c.db.Get(tx.Tx, tables.Listings.Key(t.dir, t.cookie), entry); err != nil {
			return err
		}
		if old, err = tx.Inodes.Find(&wire.Name{Dir: t.dir, Name: entry.Name}); err != nil {
			return err
		}
		if old.Child != n {
			return errMoved
		}
	}
	home, err := tx.Inodes.Find(&wire.Name{Dir: wire.RootIno, Name: []byte(lostAndFound)})
	if err != nil {
		return err
	}
	to := inodes.Place{Name: &wire.Name{Name: []byte(foundName(t))}}
	if home.Child != nil {
		to.Name.Dir = home.Child.Ino
		if to, err = tx.Inodes.FindFree(to.Name); errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EEXIST) {
			return fmt.Errorf("/%s is in the way: rename it", lostAndFound)
		} else if err != nil {
			return err
		}
	}
	if err := tx.Call.Recall(sessions.Change{Inode: home.Dir}, sessions.Change{Inode: to.Dir}, sessions.Change{Inode: old.Dir}, sessions.Change{Inode: n, Unname: old.Name}); err != nil {
		return err
	}
	if to.Dir == nil {
		to.Dir = tx.Inodes.New(syscall.S_IFDIR|0o700, home.Dir.Uid, home.Dir.Gid)
		to.Dir.Tree = home.Dir.Tree
		tx.Inodes.Attach(home, to.Dir)
	}
	correctCounts(tx, n, t)
	if old.Child != nil {
		tx.Inodes.Detach(old)
	}
	tx.Inodes.Attach(to, n)
	return nil
}
