package meta

import (
	"cmp"
	"context"
	"errors"
	"math"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/damage"
)

const (
	// writerPatience is how long one request waits for writers to give up their
	// leases. They may be stuck on the very group that is asking.
	writerPatience = 2 * time.Second
	// indexPatience is how long a request waits for the scan of borrowed names.
	indexPatience = 5 * time.Second
)

// owners says which file an object belongs to. Its word that a file is gone is
// the only evidence on which an I/O server deletes.
type owners struct {
	server   *Server
	borrowed *damage.Borrowed
}

func newOwners(s *Server) *owners { return &owners{server: s, borrowed: damage.NewBorrowed()} }

// eachInode is a [damage.Scan].
func (o *owners) eachInode(ctx context.Context, visit func(*wire.Inode) error) (all bool, failure error) {
	s := o.server
	if err := s.await(s.journal.Newest()); err != nil {
		return false, err
	}
	all = true
	err := s.store.Scan(inodeTable.key(), prefixEnd(inodeTable.key()), func(key string, value []byte) bool {
		if n := new(wire.Inode); decode(key, value, n) != nil || !soundInode(key, n) {
			all = false
		} else if hasObjects(n) {
			failure = visit(n)
		}
		return failure == nil && ctx.Err() == nil
	})
	if err != nil {
		return false, s.fail(err)
	}
	return all, cmp.Or(failure, ctx.Err())
}

// soundInode reports whether an inode that could be decoded also makes sense.
func soundInode(key string, n *wire.Inode) bool {
	return inodeTable.key(n.Ino) == key && n.Type() != 0 && (len(n.Ends) == 0 || len(n.Ends) == len(n.Groups))
}

// changed is told of every inode that is stored.
func (o *owners) changed(n *wire.Inode) {
	if hasObjects(n) {
		o.borrowed.Changed(n)
	}
}

// deleted is told of every inode that is deleted.
func (o *owners) deleted(tx *txn, n *wire.Inode) {
	if hasObjects(n) {
		o.borrowed.Deleted(n)
		o.noteDeleted(tx, n.ObjectIno())
	}
}

// noteDeleted leaves evidence that the objects of that name are not wanted, unless
// the absence of their file is evidence enough.
func (o *owners) noteDeleted(tx *txn, name uint64) {
	if !o.ours(tx, name) {
		tx.put(deletedTable.key(name), &wire.Empty{})
	}
}

// ours reports whether the namespace knows all that has become of the objects of
// that name. Others may be of a file that a restore or a rollback has lost.
func (o *owners) ours(tx *txn, name uint64) bool {
	return wire.InodeOfName(name) >= tx.super.RestoredIno && tx.names.Issued(name)
}

// fileOf returns the file whose objects have that name, or nil. sure is false if
// there may be one all the same, whose record is damaged.
func (o *owners) fileOf(tx *txn, name uint64) (n *wire.Inode, sure bool, err error) {
	candidates, coverage := o.borrowed.Candidates(name)
	sure = coverage == damage.Complete
	for _, ino := range candidates {
		n, err := tx.inode(ino)
		switch {
		case errors.Is(err, syscall.ESTALE):
		case errors.Is(err, errAgain):
			return nil, false, err
		case err != nil || !soundInode(inodeTable.key(ino), n):
			sure = false
		case n.IsRegular() && n.ObjectIno() == name:
			return n, true, nil
		}
	}
	if coverage == damage.Unscanned {
		tx.unlocked = o.awaitIndex
		return nil, false, errAgain
	}
	return nil, sure, nil
}

func (o *owners) awaitIndex(ctx context.Context) error {
	scanned := o.borrowed.Scanned()
	if err := sleep(ctx, scanned, indexPatience); err != nil {
		return err
	}
	select {
	case <-scanned:
		return nil
	default:
		return wire.Failf(wire.CodeUnavailable, "the metadata server is still indexing the names of objects")
	}
}

// wasDeleted reports whether objects of that name, if no file has them, are known to
// be those of a file that was deleted.
func (o *owners) wasDeleted(tx *txn, name uint64) (bool, error) {
	if o.ours(tx, name) {
		return true, nil
	}
	noted, err := tx.raw(deletedTable.key(name))
	return noted != nil, err
}

func (o *owners) answer(ctx context.Context, req *wire.OwnersRequest) (*wire.OwnersReply, error) {
	objects := make([]*wire.Object, len(req.Objects))
	for i, asked := range req.Objects {
		objects[i] = &wire.Object{Ino: asked.Ino, Index: asked.Index, Group: req.Group}
	}
	list, _, err := o.ofObjects(ctx, objects)
	return &wire.OwnersReply{Owners: list}, err
}

// ofObjects returns the owner of each object. It takes files from their writers, if
// those give them up in time, since only then is it known when they were last written.
// late reports whether some writer has not.
func (o *owners) ofObjects(ctx context.Context, objects []*wire.Object) (_ []*wire.Owner, late bool, _ error) {
	s, list := o.server, make([]*wire.Owner, len(objects))
	// The first round sends all recalls, and the second waits for them.
	var waitUntil time.Time
	for range 2 {
		late = false
		for i, object := range objects {
			if list[i] != nil && list[i].Written != math.MaxUint64 {
				continue
			}
			if _, err := s.start(ctx, 0, func(tx *txn) (err error) {
				list[i], err = o.owner(tx, object, waitUntil, &late)
				return err
			}); err != nil {
				return nil, false, err
			}
		}
		waitUntil = time.Now().Add(writerPatience)
	}
	// The index shows changes that are not durable yet, of inodes that were not read.
	return list, late, s.await(s.journal.Newest())
}

func (o *owners) owner(tx *txn, object *wire.Object, waitUntil time.Time, late *bool) (*wire.Owner, error) {
	n, sure, err := o.fileOf(tx, object.Ino)
	if !sure {
		return &wire.Owner{}, err
	}
	if n == nil {
		if deleted, err := o.wasDeleted(tx, object.Ino); !deleted {
			return &wire.Owner{}, err
		}
		return &wire.Owner{Ownership: wire.Ownership_OWNERSHIP_GONE}, nil
	}
	// A file's groups are fixed before it has objects, so any other object of its
	// name was written in a history that has been lost.
	if !hasObjects(n) || !damage.Holds(n, object) {
		return &wire.Owner{}, nil
	}
	if object = damage.ObjectOf(n, int(object.Index)); object == nil {
		return &wire.Owner{}, nil
	}
	if n.Writing != wire.Writing_WRITING_NONE && tx.leases.Written(n.Ino) && tx.prepare(change{inode: n}) != nil {
		if tx.now.Before(waitUntil) {
			tx.wakeAt = waitUntil
			return nil, errAgain
		}
		*late = true
	}
	return &wire.Owner{Ownership: wire.Ownership_OWNERSHIP_LIVE, Ino: n.Ino, Object: object, Written: tx.lastWritten(n)}, nil
}
