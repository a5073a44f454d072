package quota

import (
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Trees says which tree each inode is charged to. A limited folder and all below it are a tree,
// and Inode.Tree names the nearest. Nothing moves between trees, so that tag stays true. A new
// tree is given its content by a walk, and until that ends a folder's tree is found through its
// parents. The DB's lock guards it.
type Trees struct {
	db     txn.Keyspace
	ledger *Ledger
	grants *Grants
	// counting is the walk of one of the ledger's uncounted trees, or nil.
	counting *treeCount
}

var errOtherTree = wire.Errorf(syscall.EXDEV, "the two places are under different folder quotas: copy instead")

// Limiting returns the tree that an inode's tag stands for, or 0.
func (t *Trees) Limiting(tag uint64) uint64 {
	for a := range t.ledger.around(tag) {
		if t.ledger.bounds(a) {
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
func (l *Ledger) toppedBy(n *wire.Inode) *account {
	if a := l.accounts[accountID{tree: n.Tree}]; a != nil && a.Folder == n.Ino && l.bounds(a) {
		return a
	}
	return nil
}

// treeOf returns the tree that a folder's entries belong in.
func (t *Trees) treeOf(tx *inodes.Tx, dir *wire.Inode) (_ uint64, err error) {
	for len(t.ledger.uncounted) > 0 && dir.Ino != wire.RootIno && dir.Nlink > 0 && t.ledger.toppedBy(dir) == nil {
		if dir, err = tx.Read(dir.Parent); err != nil {
			return 0, err
		}
	}
	return t.Limiting(dir.Tree), nil
}

// TreeOfMove returns the tree that both folders of a rename must be in.
func (t *Trees) TreeOfMove(tx *inodes.Tx, from, to *wire.Inode) (uint64, error) {
	tree, err := t.treeOf(tx, to)
	if err != nil || from == to {
		return tree, err
	}
	source, err := t.treeOf(tx, from)
	if err == nil && source != tree {
		err = errOtherTree
	}
	return tree, err
}

// TreeOfLink returns the tree that both a file and the folder of its new name must be in.
func (t *Trees) TreeOfLink(tx *inodes.Tx, n, dir *wire.Inode) (uint64, error) {
	if len(t.ledger.uncounted) > 0 && n.Parent != 0 {
		home, err := tx.Read(n.Parent)
		if err != nil {
			return 0, err
		}
		return t.TreeOfMove(tx, home, dir)
	}
	tree, err := t.treeOf(tx, dir)
	own := t.Limiting(n.Tree)
	if err != nil || own == tree {
		return tree, err
	}
	// Where the file is isn't known, and the walk may have yet to reach it.
	for a := range t.ledger.around(tree) {
		if a.Counting && t.ledger.within(a.Outer, own) {
			return tree, nil
		}
	}
	return 0, errOtherTree
}

// AddToTree charges an inode to a tree in which it has a name.
func (t *Trees) AddToTree(tx *inodes.Tx, n *wire.Inode, tree uint64) {
	switch inner, own := t.ledger.toppedBy(n), t.Limiting(n.Tree); {
	case inner != nil:
		tx.Txn().OnCommit(func() { t.nest(tx.Txn(), inner, tree) })
	case own == tree:
	case n.IsDir() || n.Nlink <= 1 || t.ledger.within(tree, own): // else another name's tree keeps it
		tx.Retag(n, tree)
	}
	if n.IsDir() && t.counting != nil && t.ledger.within(tree, t.counting.tree) {
		tx.Txn().OnCommit(func() { t.counting.Add(n.Ino) })
	}
}

// nest puts one tree, with its usage, in another.
func (t *Trees) nest(tx *txn.Tx, inner *account, outer uint64) {
	if inner.Outer == outer || t.ledger.within(outer, inner.Tree) {
		return
	}
	left, joined := slices.Collect(t.ledger.around(inner.Outer)), slices.Collect(t.ledger.around(outer))
	changed := []*account{inner}
	add := func(trees []*account, part *account, sign int64) {
		for _, tree := range trees {
			a := t.ledger.open(idOf(tree.Quota).in(part.Pool))
			a.Bytes, a.Files = a.Bytes+sign*part.Bytes, a.Files+sign*part.Files
			t.grants.add(a, sign*t.grants.of(part))
			changed = append(changed, a)
		}
	}
	for _, part := range append(t.ledger.inPools(idOf(inner.Quota)), inner) {
		add(left, part, -1)
		add(joined, part, 1)
	}
	inner.Outer = outer
	for _, a := range changed {
		t.ledger.save(tx, a)
	}
}
