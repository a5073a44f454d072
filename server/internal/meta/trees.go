package meta

import (
	"context"
	"errors"
	"maps"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// A limited folder and all below it are a tree, and Inode.Tree names the nearest.
// Nothing moves between trees, so that tag stays true. A new tree is given its
// content by a walk, and until that ends a folder's tree is found by its parents.

var errOtherTree = wire.Errorf(syscall.EXDEV, "the two places are under different folder quotas: copy instead")

// limiting returns the tree that a tag stands for, or 0.
func (l *ledger) limiting(tree uint64) uint64 {
	for a := range l.around(tree) {
		if a.Limited() {
			return a.Tree
		}
	}
	return 0
}

// within reports whether a tree is outer or lies in it. All lie in 0.
func (l *ledger) within(tree, outer uint64) bool {
	for a := range l.around(tree) {
		if a.Tree == outer {
			return true
		}
	}
	return outer == 0
}

// toppedBy returns the tree that has the inode at its top, or nil.
func (l *ledger) toppedBy(n *wire.Inode) *account {
	if a := l.accounts[accountID{tree: n.Tree}]; a != nil && a.Folder == n.Ino && a.Limited() {
		return a
	}
	return nil
}

func (l *ledger) clear(tree *account) {
	tree.MaxBytes, tree.MaxFiles, tree.Counting = 0, 0, false
	delete(l.uncounted, tree.Tree)
}

// treeOf returns the tree that a folder's entries belong in.
func (tx *txn) treeOf(dir *wire.Inode) (_ uint64, err error) {
	for len(tx.ledger.uncounted) > 0 && dir.Ino != wire.RootIno && dir.Nlink > 0 && tx.ledger.toppedBy(dir) == nil {
		if dir, err = tx.readInode(dir.Parent); err != nil {
			return 0, err
		}
	}
	return tx.ledger.limiting(dir.Tree), nil
}

// treeOfMove returns the tree that both folders of a rename must be in.
func (tx *txn) treeOfMove(from, to *wire.Inode) (uint64, error) {
	tree, err := tx.treeOf(to)
	if err != nil || from == to {
		return tree, err
	}
	source, err := tx.treeOf(from)
	if err == nil && source != tree {
		err = errOtherTree
	}
	return tree, err
}

// treeOfLink returns the tree that both a file and the folder of its new name must be in.
func (tx *txn) treeOfLink(n, dir *wire.Inode) (uint64, error) {
	if len(tx.ledger.uncounted) > 0 && n.Parent != 0 {
		home, err := tx.readInode(n.Parent)
		if err != nil {
			return 0, err
		}
		return tx.treeOfMove(home, dir)
	}
	tree, err := tx.treeOf(dir)
	own := tx.ledger.limiting(n.Tree)
	if err != nil || own == tree {
		return tree, err
	}
	// Where the file is isn't known, and the walk may have yet to reach it.
	for a := range tx.ledger.around(tree) {
		if a.Counting && tx.ledger.within(a.Outer, own) {
			return tree, nil
		}
	}
	return 0, errOtherTree
}

// enlist makes a tree bear an inode that has a name in it. Nothing may fail after it.
func (tx *txn) enlist(n *wire.Inode, tree uint64) {
	l := &tx.ledger
	switch inner, own := l.toppedBy(n), l.limiting(n.Tree); {
	case inner != nil:
		tx.nest(inner, tree)
	case own == tree:
	case n.IsDir() || n.Nlink <= 1 || l.within(tree, own): // else another name's tree keeps it
		tx.tag(n, tree)
	}
	if n.IsDir() && l.counting != nil && l.within(tree, l.counting.tree) {
		l.counting.add(n.Ino)
	}
}

// tag leaves the version alone, since no client looks at the tag.
func (tx *txn) tag(n *wire.Inode, tree uint64) {
	n.Tree = tree
	for i := range tx.inodes {
		if tx.inodes[i].Inode == n {
			tx.inodes[i].tagged = true
		}
	}
}

// nest puts one tree, with its usage, in another.
func (tx *txn) nest(inner *account, outer uint64) {
	if inner.Outer == outer || tx.ledger.within(outer, inner.Tree) {
		return
	}
	left, joined := slices.Collect(tx.ledger.around(inner.Outer)), slices.Collect(tx.ledger.around(outer))
	for _, a := range left {
		a.Bytes, a.Files = a.Bytes-inner.Bytes, a.Files-inner.Files
	}
	for _, a := range joined {
		a.Bytes, a.Files = a.Bytes+inner.Bytes, a.Files+inner.Files
	}
	inner.Outer = outer
	for _, a := range slices.Concat(left, joined, []*account{inner}) {
		tx.saveAccount(a)
	}
}

// A treeCount is the walk that gives a tree its content. A rename adds the folder
// that it moves, which might otherwise slip behind the walk.
type treeCount struct {
	tree uint64
	folderQueue
}

// countTrees counts the trees that are new, or whose count a restart cut short.
func (s *Server) countTrees(ctx context.Context) error {
	for {
		dir, err := s.nextToCount(ctx)
		if dir == 0 || err != nil {
			return err
		}
		err = s.eachPage(ctx, dir, func(entries []*wire.Entry) error {
			for _, entry := range entries {
				if err := s.load(inodeTable.key(entry.Ino)); err != nil {
					return err
				}
			}
			return s.run(ctx, 0, func(tx *txn) error { return tx.enlistAll(dir, entries) })
		})
		if err != nil {
			s.mu.Lock()
			s.ledger.counting.retry(dir)
			s.mu.Unlock()
			return err
		}
	}
}

// nextToCount returns a folder whose entries are to be counted, or 0.
func (s *Server) nextToCount(ctx context.Context) (dir uint64, err error) {
	l := &s.ledger
	_, err = s.start(ctx, 0, func(tx *txn) error {
		for ; len(l.uncounted) > 0; l.counting = nil {
			if l.counting == nil {
				l.counting = &treeCount{tree: slices.Min(slices.Collect(maps.Keys(l.uncounted)))}
				l.counting.add(l.accounts[accountID{tree: l.counting.tree}].Folder)
			}
			if _, wanted := l.uncounted[l.counting.tree]; !wanted {
				continue
			}
			if dir = l.counting.next(); dir != 0 {
				return nil
			}
			a := l.accounts[accountID{tree: l.counting.tree}]
			a.Counting = false
			delete(l.uncounted, a.Tree)
			tx.saveAccount(a)
		}
		l.counting = nil
		return nil
	})
	return dir, err
}

func (tx *txn) enlistAll(folder uint64, entries []*wire.Entry) error {
	dir, err := tx.readInode(folder)
	if errors.Is(err, syscall.ESTALE) || err == nil && dir.Nlink == 0 {
		return nil
	} else if err != nil {
		return err
	}
	tree, err := tx.treeOf(dir)
	if err != nil {
		return err
	}
	var found []*wire.Inode
	for _, entry := range entries {
		// One that is gone takes nothing, and one that is damaged is for fsck.
		if n, err := tx.inode(entry.Ino); errors.Is(err, errAgain) {
			return err
		} else if err == nil {
			found = append(found, n)
		}
	}
	if _, wanted := tx.ledger.uncounted[tx.ledger.counting.tree]; wanted {
		for _, n := range found {
			tx.enlist(n, tree)
		}
	}
	return nil
}
