// Package owners says which file an object belongs to. I/O servers know a file only by the
// name of its objects, which is unique among all namespaces.
//
// Its word that a file is gone is the only evidence on which an I/O server deletes an object,
// so it gives that only when no namespace can have the file.
package owners

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const (
	// writerWait is how long one request waits for writers to give up their leases. They
	// may be stuck on the very group that is asking.
	writerWait = 2 * time.Second
	// indexWait is how long a request waits for the scan of borrowed names.
	indexWait = 5 * time.Second
)

// Names knows which names of objects the cluster has given out. It needs the DB's lock.
type Names interface {
	// Accounted reports whether objects of that name were deleted if no file has them.
	Accounted(name uint64) bool
}

// An Index leads from objects to the files of all namespaces.
type Index struct {
	db         txn.Keyspace
	names      Names
	namespaces []*files.Namespace
	borrowed   *Borrowed
}

// New returns an index that observes the inodes of the namespaces. Its Build must be run.
func New(db txn.Keyspace, names Names, namespaces []*files.Namespace) *Index {
	x := &Index{db: db, names: names, namespaces: namespaces, borrowed: NewBorrowed()}
	for _, ns := range namespaces {
		ns.Inodes.Observe(x)
	}
	return x
}

// Build scans the stored inodes once somebody needs that, unless ctx ends first.
func (x *Index) Build(ctx context.Context) { x.borrowed.Build(ctx, x.EachFile) }

// Prepare has Build begin its scan.
func (x *Index) Prepare() { x.borrowed.Scanned() }

// EachFile is a [Scan] of all namespaces.
func (x *Index) EachFile(ctx context.Context, visit func(*wire.Inode) error) (all bool, _ error) {
	all = true
	for _, ns := range x.namespaces {
		whole, err := ns.Inodes.EachWithObjects(ctx, visit)
		if all = all && whole; err != nil {
			return false, err
		}
	}
	return all, nil
}

// Stored implements [inodes.Observer].
func (x *Index) Stored(_ *txn.Tx, n *wire.Inode, _ inodes.Usage) {
	if inodes.HasObjects(n) {
		x.borrowed.Changed(n)
	}
}

// Deleted implements [inodes.Observer].
func (x *Index) Deleted(tx *txn.Tx, n *wire.Inode) {
	if inodes.HasObjects(n) {
		x.borrowed.Deleted(n)
		x.NoteDeleted(tx, n.ObjectIno())
	}
}

// NoteDeleted leaves evidence that the objects of that name are not wanted, unless the absence
// of their file is evidence enough.
func (x *Index) NoteDeleted(tx *txn.Tx, name uint64) {
	if !x.names.Accounted(name) {
		x.db.Put(tx, tables.Deleted.Key(name), &wire.Empty{})
	}
}

// WasDeleted reports whether objects of that name, if no file has them, are known to be those
// of a file that was deleted. Others may be of a file that a restore or a rollback has lost.
func (x *Index) WasDeleted(tx *txn.Tx, name uint64) (bool, error) {
	if x.names.Accounted(name) {
		return true, nil
	}
	noted, err := x.db.GetRaw(tx, tables.Deleted.Key(name))
	return noted != nil, err
}

// A File is an inode with the attempt's view of its namespace. Both are nil if there is no such file.
type File struct {
	Inode *wire.Inode
	Tx    *files.Tx
}

// Find returns the file whose objects have that name. sure is false if none was found, but
// there may be one whose record is damaged. It begins the attempt in each namespace.
func (x *Index) Find(tx *txn.Tx, name uint64) (_ File, sure bool, err error) {
	candidates, coverage := x.borrowed.Candidates(name)
	sure = coverage == Complete
	for _, ns := range x.namespaces {
		view := ns.Begin(tx, 0)
		for _, ino := range candidates {
			switch n, err := view.Inodes.Get(ino); {
			case errors.Is(err, syscall.ESTALE):
			case txn.IsRetry(err):
				return File{}, false, err
			case err != nil || !inodes.Sound(tables.Inodes.Key(ino), n):
				sure = false
			case n.IsRegular() && n.ObjectIno() == name:
				return File{n, view}, true, nil
			}
		}
	}
	if coverage == Unscanned {
		return File{}, false, txn.Retry(x.awaitScan)
	}
	return File{}, sure, nil
}

// Elsewhere reports whether a file in another namespace than ns has objects of that name.
func (x *Index) Elsewhere(tx *txn.Tx, ns *files.Namespace, name uint64) (bool, error) {
	if len(x.namespaces) == 1 {
		return false, nil // which spares the scan
	}
	file, _, err := x.Find(tx, name)
	return file.Inode != nil && !file.Tx.In(ns), err
}

func (x *Index) awaitScan(ctx context.Context) error {
	scanned := x.borrowed.Scanned()
	if err := txn.Sleep(ctx, scanned, indexWait); err != nil {
		return err
	}
	select {
	case <-scanned:
		return nil
	default:
		return wire.Failf(wire.CodeUnavailable, "the metadata server is still indexing the names of objects")
	}
}

// LastWritten is [files.Namespace.LastWritten] for a file of any namespace. It takes the lock.
func (x *Index) LastWritten(n *wire.Inode) (written uint64) {
	x.db.Locked(func() {
		for _, ns := range x.namespaces {
			written = max(written, ns.LastWritten(n))
		}
	})
	return written
}

// AwaitGrace waits for the end of the grace period in all namespaces.
func (x *Index) AwaitGrace(tx *txn.Tx) error {
	for _, ns := range x.namespaces {
		if err := ns.Sessions.AwaitGrace(tx); err != nil {
			return err
		}
	}
	return nil
}
