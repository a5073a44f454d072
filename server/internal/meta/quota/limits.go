package quota

import (
	"cmp"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

var errNoSubject = wire.Errorf(syscall.EINVAL, "a quota is of one user, group, folder or default")

// ownerID returns the account of a subject that is not an inode.
func ownerID(s *wire.QuotaSubject) (accountID, error) {
	switch s.Kind {
	case userOrTreeKind:
		return userID(s.Uid).in(s.Pool), nil
	case groupKind:
		return groupID(s.Gid).in(s.Pool), nil
	case userDefaultKind, groupDefaultKind:
		return accountID{kind: s.Kind, pool: s.Pool}, nil
	}
	return accountID{}, errNoSubject
}

// An Editor carries out an admin's changes of limits. It checks a change on a copy of the
// account, so one that is refused leaves nothing behind. It needs the DB's lock.
type Editor struct {
	ledger *Ledger
	trees  *Trees
}

// SetLimits changes the limits of a subject, and commits. A new tree is named by a
// number from numbers, since those are handed out only once.
func (e *Editor) SetLimits(tx *inodes.Tx, numbers inodes.Numbers, req *wire.SetQuotaRequest) (err error) {
	switch {
	case req.Subject == nil || req.Subject.Ino != 0 && req.Subject.Kind != userOrTreeKind:
		err = errNoSubject
	case req.Subject.Ino == 0:
		err = e.limitOwner(tx.Txn(), req)
	default:
		err = e.limitFolder(tx, numbers, req)
	}
	if err == nil {
		tx.Txn().CommitState()
	}
	return err
}

// revised returns a copy of a quota, with the changes of a request.
func (all accounts) revised(q *wire.Quota, req *wire.SetQuotaRequest) (*wire.Quota, error) {
	q = proto.CloneOf(q)
	return q, cmp.Or(all.revise(q, Bytes, req.MaxBytes, req.BytesTerms), all.revise(q, Files, req.MaxFiles, req.FilesTerms))
}

func (all accounts) revise(q *wire.Quota, r Resource, newHard *int64, change *wire.TermsChange) error {
	if change == nil {
		if change = new(wire.TermsChange); newHard != nil && *newHard == 0 {
			change.Soft, change.Inherit = newHard, true
		}
	}
	_, hard, terms := r.Of(q)
	terms = cmp.Or(terms, &wire.QuotaTerms{})
	before := all.limitsOf(q, r)
	if change.Exempt {
		hard, terms.Soft = 0, 0
	} else if change.Soft != nil {
		// A soft limit of one's own must not lift the default's hard limit unasked.
		hard, terms.Soft = before.hard, *change.Soft
	}
	hard, terms.Grace = *cmp.Or(newHard, &hard), *cmp.Or(change.Grace, &terms.Grace)
	terms.Exempt = change.Exempt || terms.Exempt && hard == 0 && terms.Soft == 0 && !change.Inherit
	hasDefault := q.Kind == groupKind || q.Kind == userOrTreeKind && q.Tree == 0
	switch {
	case change.Exempt && !hasDefault:
		return wire.Errorf(syscall.EINVAL, "only a user or a group can be exempt from a default: use none to lift a limit")
	case change.Exempt && (hard != 0 || change.GetSoft() != 0):
		return wire.Errorf(syscall.EINVAL, "an exemption leaves no limit on %s, so it can't be given together with one", r)
	case min(hard, terms.Soft, terms.Grace) < 0:
		return wire.Errorf(syscall.EINVAL, "a limit or a grace time can't be negative")
	case hard > 0 && terms.Soft > hard:
		return wire.Errorf(syscall.EINVAL, "the soft limit of %s would be above the hard limit of %s: change both", amount(r, terms.Soft), amount(r, hard))
	}
	// As on Linux, a new soft limit comes with a whole grace time.
	if r.set(q, hard, terms); all.limitsOf(q, r).soft != before.soft {
		terms.OverSince = 0
	}
	return nil
}

func (e *Editor) limitOwner(tx *txn.Tx, req *wire.SetQuotaRequest) error {
	id, err := ownerID(req.Subject)
	if err != nil {
		return err
	}
	q, err := e.ledger.revised(e.ledger.peek(id).Quota, req)
	if err != nil {
		return err
	}
	tx.OnCommit(func() {
		if e.ledger.save(tx, e.ledger.setQuota(q)); id.kind != userDefaultKind && id.kind != groupDefaultKind {
			return
		}
		for _, other := range e.ledger.accounts {
			if e.ledger.timeGrace(other, tx.Now) {
				e.ledger.save(tx, other)
			}
		}
	})
	return nil
}

func (e *Editor) limitFolder(tx *inodes.Tx, numbers inodes.Numbers, req *wire.SetQuotaRequest) error {
	dir, err := tx.GetFolder(req.Subject.Ino)
	if err != nil {
		return err
	}
	if dir.Nlink == 0 {
		return syscall.ENOENT
	}
	tree := e.ledger.toppedBy(dir)
	isNew := tree == nil
	if isNew {
		outer, err := e.trees.treeOf(tx, dir)
		if err != nil {
			return err
		}
		// The number is taken only once the tree is known to have a limit.
		tree = &account{Quota: &wire.Quota{Tree: numbers.NextIno(), Folder: dir.Ino, Outer: outer, Counting: dir.Size > 0}}
	}
	a := tree
	if pool := req.Subject.Pool; pool != "" {
		a = e.ledger.peek(idOf(tree.Quota).in(pool))
	}
	q, err := e.ledger.revised(a.Quota, req)
	switch {
	case err != nil:
		return err
	case !q.Limited() && (req.BytesTerms.GetGrace() > 0 || req.FilesTerms.GetGrace() > 0):
		return wire.Errorf(syscall.EINVAL, "a folder with no limit keeps no grace time: give it a soft limit too")
	case !q.Limited() && isNew:
		return nil
	}
	if isNew {
		q.Tree = numbers.NewIno(tx.Txn())
		tree.Tree = q.Tree
		tx.Retag(dir, q.Tree)
	}
	tx.Txn().OnCommit(func() {
		whole, a := e.ledger.setQuota(tree.Quota), e.ledger.setQuota(q)
		if !q.Limited() {
			a.lift()
		}
		if !e.ledger.bounds(whole) {
			e.ledger.endCount(whole)
		}
		e.ledger.save(tx.Txn(), a)
		e.ledger.save(tx.Txn(), whole)
	})
	return nil
}
