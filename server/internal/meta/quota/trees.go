package quota

import (
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A limited folder and all below it are a tree, and Inode.Tree names the nearest. Nothing
// moves between trees, so that tag stays true. A new tree is given its content by a walk, and
// until that ends a folder's tree is found through its parents.

var errOtherTree = wire.Errorf(syscall.EXDEV, "the two places are under different folder quotas: copy instead")

// Limiting returns the tree that an inode's tag stands for, or 0.
func (l *Ledger) Limiting(tag uint64) uint64 {
	for a := range l.around(tag) {
		if a.Limited() {
			return a.Tree
		}
	}
	return 0
}

// within reports whether a tree is outer or lies in it. All lie in 0.
func (all accounts) within(tree, outer uint64) bool {
	for a := range all.around(tree) {
		if a.Tree == outer {
			return true
		}
	}
	return outer == 0
}

// toppedBy returns the tree that has the inode at its top, or nil.
func (all accounts) toppedBy(n *wire.Inode) *account {
	if a := all[accountID{tree: n.Tree}]; a != nil && a.Folder == n.Ino && a.Limited() {
		return a
	}
	return nil
}

func (l *Ledger) clear(tree *account) {
	tree.MaxBytes, tree.MaxFiles, tree.BytesTerms, tree.FilesTerms, tree.Counting = 0, 0, nil, nil, false
	delete(l.uncounted, tree.Tree)
}

// treeOf returns the tree that a folder's entries belong in.
func (l *Ledger) treeOf(tx *inodes.Tx, dir *wire.Inode) (_ uint64, err error) {
	for len(l.uncounted) > 0 && dir.Ino != wire.RootIno && dir.Nlink > 0 && l.toppedBy(dir) == nil {
		if dir, err = tx.Read(dir.Parent); err != nil {
			return 0, err
		}
	}
	return l.Limiting(dir.Tree), nil
}

// TreeOfMove returns the tree that both folders of a rename must be in.
func (l *Ledger) TreeOfMove(tx *inodes.Tx, from, to *wire.Inode) (uint64, error) {
	tree, err := l.treeOf(tx, to)
	if err != nil || from == to {
		return tree, err
	}
	source, err := l.treeOf(tx, from)
	if err == nil && source != tree {
		err = errOtherTree
	}
	return tree, err
}

// TreeOfLink returns the tree that both a file and the folder of its new name must be in.
func (l *Ledger) TreeOfLink(tx *inodes.Tx, n, dir *wire.Inode) (uint64, error) {
	if len(l.uncounted) > 0 && n.Parent != 0 {
		home, err := tx.Read(n.Parent)
		if err != nil {
			return 0, err
		}
		return l.TreeOfMove(tx, home, dir)
	}
	tree, err := l.treeOf(tx, dir)
	own := l.Limiting(n.Tree)
	if err != nil || own == tree {
		return tree, err
	}
	// Where the file is isn't known, and the walk may have yet to reach it.
	for a := range l.around(tree) {
		if a.Counting && l.within(a.Outer, own) {
			return tree, nil
		}
	}
	return 0, errOtherTree
}

// AddToTree charges an inode to a tree in which it has a name.
func (l *Ledger) AddToTree(tx *inodes.Tx, n *wire.Inode, tree uint64) {
	switch inner, own := l.toppedBy(n), l.Limiting(n.Tree); {
	case inner != nil:
		tx.Txn().OnCommit(func() { l.nest(tx.Txn(), inner, tree) })
	case own == tree:
	case n.IsDir() || n.Nlink <= 1 || l.within(tree, own): // else another name's tree keeps it
		tx.Retag(n, tree)
	}
	if n.IsDir() && l.counting != nil && l.within(tree, l.counting.tree) {
		tx.Txn().OnCommit(func() { l.counting.Add(n.Ino) })
	}
}

// nest puts one tree, with its usage, in another.
func (l *Ledger) nest(tx *txn.Tx, inner *account, outer uint64) {
	if inner.Outer == outer || l.within(outer, inner.Tree) {
		return
	}
	left, joined := slices.Collect(l.around(inner.Outer)), slices.Collect(l.around(outer))
	for _, a := range left {
		a.Bytes, a.Files = a.Bytes-inner.Bytes, a.Files-inner.Files
		l.aside.add(a, -l.aside.of(inner))
	}
	for _, a := range joined {
		a.Bytes, a.Files = a.Bytes+inner.Bytes, a.Files+inner.Files
		l.aside.add(a, l.aside.of(inner))
	}
	inner.Outer = outer
	for _, a := range slices.Concat(left, joined, []*account{inner}) {
		l.save(tx, a)
	}
}
