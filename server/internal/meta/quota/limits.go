package quota

import (
	"cmp"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// pageQuotas bounds the quotas of one page.
const pageQuotas = 256

// SetLimits changes the limits of a user or a folder, and commits. A new tree is named by a
// number from numbers, since those are handed out only once.
func (l *Ledger) SetLimits(tx *inodes.Tx, numbers inodes.Numbers, req *wire.SetQuotaRequest) error {
	switch {
	case req.Subject == nil || req.GetMaxBytes() < 0 || req.GetMaxFiles() < 0:
		return wire.Errorf(syscall.EINVAL, "a quota needs a user or a folder, and limits that are not negative")
	case req.Subject.Ino == 0:
		tx.Txn().OnCommit(func() { l.limitUser(tx.Txn(), req) })
	default:
		if err := l.limitFolder(tx, numbers, req); err != nil {
			return err
		}
	}
	tx.Txn().CommitState()
	return nil
}

func (a *account) setLimits(req *wire.SetQuotaRequest) {
	a.MaxBytes, a.MaxFiles = *cmp.Or(req.MaxBytes, &a.MaxBytes), *cmp.Or(req.MaxFiles, &a.MaxFiles)
}

func (l *Ledger) limitUser(tx *txn.Tx, req *wire.SetQuotaRequest) {
	a := l.open(accountID{uid: req.Subject.Uid})
	if a.Limited() {
		l.limitedUsers--
	}
	if a.setLimits(req); a.Limited() {
		l.limitedUsers++
	}
	l.save(tx, a)
}

func (l *Ledger) limitFolder(tx *inodes.Tx, numbers inodes.Numbers, req *wire.SetQuotaRequest) error {
	dir, err := tx.GetFolder(req.Subject.Ino)
	if err != nil {
		return err
	}
	if dir.Nlink == 0 {
		return syscall.ENOENT
	}
	a := l.toppedBy(dir)
	if a == nil {
		outer, err := l.treeOf(tx, dir)
		if err != nil || req.GetMaxBytes() == 0 && req.GetMaxFiles() == 0 {
			return err
		}
		a = &account{Quota: &wire.Quota{Tree: numbers.NewIno(tx.Txn()), Folder: dir.Ino, Outer: outer, Counting: dir.Size > 0}}
		tx.Retag(dir, a.Tree)
	}
	tx.Txn().OnCommit(func() {
		if l.accounts[idOf(a.Quota)] = a; a.Counting {
			l.uncounted[a.Tree] = struct{}{}
		}
		if a.setLimits(req); !a.Limited() {
			l.clear(a)
		}
		l.save(tx.Txn(), a)
	})
	return nil
}

// OfUser returns a copy of a user's quota.
func (l *Ledger) OfUser(uid uint32) *wire.Quota {
	if a := l.accounts[accountID{uid: uid}]; a != nil {
		return proto.CloneOf(a.Quota)
	}
	return &wire.Quota{Uid: uid}
}

// OfTrees returns copies of the quotas of the limited folders that hold an inode.
func (l *Ledger) OfTrees(n *wire.Inode) (list []*wire.Quota) {
	for a := range l.around(n.Tree) {
		if a.Limited() {
			list = append(list, proto.CloneOf(a.Quota))
		}
	}
	return list
}

// List returns the next page of all users who own anything or have a limit, and then of all
// limited folders. It reads the store, without the lock.
func (l *Ledger) List(after *wire.Quota) (list []*wire.Quota, err error) {
	if err := l.db.Flush(); err != nil {
		return nil, err
	}
	from := ""
	if after != nil {
		from = idOf(after).key() + "\x00"
	}
	err = txn.Scan(l.db, tables.Quotas.Key(), from, func(_ string, q *wire.Quota) bool {
		if q.Tree == 0 || q.Limited() {
			list = append(list, q)
		}
		return len(list) < pageQuotas
	})
	return list, err
}
