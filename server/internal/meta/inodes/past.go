package inodes

import (
	"context"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A Past saves the records that snapshots hold before they change, and shows them again under
// inode numbers of their own. The methods that take a transaction need the DB's lock.
type Past interface {
	// Epoch returns the id of the latest snapshot.
	Epoch() uint64
	// Watch is given an inode as it is stored. It returns nil if no change of it could concern a snapshot.
	Watch(*txn.Tx, *wire.Inode) (Watch, error)

	// These are for the numbers of which [wire.InSnapshot] holds. Find returns nil for a free name.
	Read(tx *txn.Tx, ino uint64) (*wire.Inode, error)
	Content(tx *txn.Tx, table tables.Table, ino uint64) ([]byte, error)
	Find(*txn.Tx, *wire.Name) (*wire.Entry, error)
	List(dir, after uint64, visit func(*wire.Entry) bool) error
	// Hidden returns the number of the folder through which another's snapshots are read.
	Hidden(dir uint64) uint64
	// Live returns the number that the inode has outside the snapshot, or 0.
	Live(ino uint64) uint64
}

// A Watch is told of one attempt's changes to an inode, before they are stored.
type Watch interface {
	// Changing is told that the inode is about to be stored as n, which it may add to.
	Changing(n *wire.Inode)
	// Replacing is told that the inode's record in the table of inline data or of xattrs is about to change.
	Replacing(tables.Table) error
	// Unlisting is told that an entry of the folder is about to be removed or replaced.
	Unlisting(*wire.Entry)
	// Correct is as [Tx.Correct].
	Correct(update func(*wire.Inode)) bool
	// Holders returns the snapshots that hold a folder, in order.
	Holders() []uint64
	// Saves reports whether a change of the inode makes the store grow.
	Saves() bool
}

// Remember gives the table its past, before the first transaction.
func (t *Table) Remember(p Past) { t.past = p }

func (t *Tx) watchOf(n *wire.Inode) Watch {
	if open := t.find(n); open != nil {
		return open.watch
	}
	return nil
}

func (t *Tx) readHeld(ino uint64) (*wire.Inode, error) {
	if !t.ReadsSnapshots || t.table.past == nil {
		return new(wire.Inode), wire.ErrInSnapshot
	}
	return t.table.past.Read(t.tx, ino)
}

// content returns an inode's record in the table of inline data or of xattrs.
func (t *Tx) content(table tables.Table, ino uint64) ([]byte, error) {
	if wire.InSnapshot(ino) {
		return t.table.past.Content(t.tx, table, ino)
	}
	return t.table.db.GetRaw(t.tx, table.Key(ino))
}

// unlist comes before a place's entry is removed or replaced.
func (t *Tx) unlist(p Place) {
	t.displace(p.Child)
	if watch := t.watchOf(p.Dir); watch != nil {
		watch.Unlisting(&wire.Entry{Name: p.Name.Name, Ino: p.Child.Ino, Type: p.Child.Type(), Cookie: p.Cookie, Epoch: p.epoch})
	}
}

// displace comes before a folder gets or loses its name. The snapshots that hold it go on
// holding it, with all below, and those of the folders that it comes into don't.
func (t *Tx) displace(n *wire.Inode) {
	if !n.IsDir() {
		return
	}
	n.Placed, n.FormerSnapshots = t.epoch, nil
	if watch := t.watchOf(n); watch != nil {
		n.FormerSnapshots = watch.Holders()
	}
}

// Correct updates an inode in the snapshots that were taken while it was behind its lost sharing
// writers, and reports whether there are any. The attempt must change the inode itself too.
func (t *Tx) Correct(n *wire.Inode, update func(*wire.Inode)) bool {
	watch := t.watchOf(n)
	return watch != nil && watch.Correct(update)
}

// SavesForSnapshots reports whether the attempt's changes make the store grow for their sake.
func (t *Tx) SavesForSnapshots() bool {
	for _, n := range t.open {
		if n.changed && n.watch != nil && n.watch.Saves() {
			return true
		}
	}
	return false
}

// Held reports whether snapshots would save something if the attempt changed the inode.
func (t *Tx) Held(n *wire.Inode) bool {
	watch := t.watchOf(n)
	return watch != nil && watch.Saves()
}

// heldAs returns the inode of a snapshot, and must be called without the lock. It is nil if there is none.
func (t *Table) heldAs(ino uint64) (n *wire.Inode, _ error) {
	_, err := t.db.Start(context.Background(), func(tx *txn.Tx) (err error) {
		n, err = t.past.Read(tx, ino)
		return err
	})
	if errors.Is(err, syscall.ESTALE) {
		return nil, nil
	}
	return n, err
}

// appendKeys adds those that reading an entry's inode needs, and its inline content if withData is set.
func (t *Table) appendKeys(keys []string, e *wire.Entry, withData bool) []string {
	ino := e.Ino
	if wire.InSnapshot(ino) {
		t.db.Locked(func() { ino = t.past.Live(ino) })
		keys = append(keys, tables.Histories.Key(ino))
	}
	if keys = append(keys, tables.Inodes.Key(ino)); withData && e.Type == syscall.S_IFREG {
		keys = append(keys, tables.Data.Key(ino))
	}
	return keys
}
