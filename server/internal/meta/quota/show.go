package quota

import (
	"cmp"
	"slices"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// These bound the quotas of one reply.
const (
	pageQuotas     = 256
	maxGroupsAsked = 4096
)

// show returns a quota as a reply has it, with the limits that apply to it.
func (l *Ledger) show(stored *wire.Quota) *wire.Quota {
	q := proto.CloneOf(stored)
	q.SetAside = l.aside.totals[idOf(stored)]
	for _, r := range Resources {
		_, _, own := r.Of(stored)
		applying := l.limitsOf(stored, r)
		terms := &wire.QuotaTerms{Soft: applying.soft, Grace: int64(applying.grace), Exempt: own.GetExempt(), Inherited: applying.inherited}
		if !applying.graceEnd.IsZero() {
			terms.OverSince, terms.GraceLeft = own.OverSince, int64(max(time.Until(applying.graceEnd), 0))
		}
		r.set(q, applying.hard, terms)
	}
	if q.Kind == groupKind && !l.groupsCounted() {
		q.Bytes, q.Files, q.Counting = max(q.Bytes, 0), max(q.Files, 0), true
	}
	return q
}

// OfUser returns a user's quota.
func (l *Ledger) OfUser(uid uint32) *wire.Quota { return l.show(l.peek(userID(uid)).Quota) }

// OfGroup returns a group's quota.
func (l *Ledger) OfGroup(gid uint32) *wire.Quota { return l.show(l.peek(groupID(gid)).Quota) }

// OfOwner returns the quota of a subject that is not an inode, and then those of its further
// groups that have a limit.
func (l *Ledger) OfOwner(subject *wire.QuotaSubject) ([]*wire.Quota, error) {
	id, err := ownerID(subject)
	if err != nil {
		return nil, err
	}
	if len(subject.Groups) > maxGroupsAsked {
		return nil, wire.Errorf(syscall.EINVAL, "the quotas of at most %d groups can be asked for at once", maxGroupsAsked)
	}
	list := []*wire.Quota{l.show(l.peek(id).Quota)}
	for _, gid := range slices.Compact(slices.Sorted(slices.Values(subject.Groups))) {
		if q := l.OfGroup(gid); q.Limited() {
			list = append(list, q)
		}
	}
	return list, nil
}

// OfTrees returns the quotas of the limited folders that hold an inode.
func (l *Ledger) OfTrees(n *wire.Inode) (list []*wire.Quota) {
	for a := range l.around(n.Tree) {
		if a.Limited() {
			list = append(list, l.show(a.Quota))
		}
	}
	return list
}

// ForStatfs returns the quotas that limit a creator's new files at an inode, or only those of
// folders if creator is nil. As ext4 does for a project, it gives the soft limit as the size.
// The creator's group is the one that those files would get.
func (l *Ledger) ForStatfs(n *wire.Inode, creator *wire.Creator) []*wire.Quota {
	list := l.OfTrees(n)
	if creator != nil {
		list = append(list, l.OfUser(creator.Uid), l.OfGroup(creator.Gid))
	}
	for i, q := range list {
		// The creator need not be a member of the group, so it is told only what df shows.
		list[i] = &wire.Quota{
			Kind: q.Kind, Tree: q.Tree, Uid: q.Uid, Gid: q.Gid, Bytes: q.Bytes, Files: q.Files,
			MaxBytes: cmp.Or(q.BytesTerms.Soft, q.MaxBytes), MaxFiles: cmp.Or(q.FilesTerms.Soft, q.MaxFiles),
		}
	}
	return slices.DeleteFunc(list, func(q *wire.Quota) bool { return !q.Limited() })
}

// List returns the next page of a listing. It reads the store, and must be called without the lock.
func (l *Ledger) List(req *wire.ListQuotasRequest) (list []*wire.Quota, err error) {
	if err := l.db.Flush(); err != nil {
		return nil, err
	}
	prefix, from := tables.Quotas.Key(), ""
	if req.Groups {
		prefix, from = tables.GroupQuotas.Key(), stateKey+"\x00"
	}
	if req.After != nil {
		from = max(from, idOf(req.After).key()+"\x00")
	}
	err = txn.Scan(l.db, prefix, from, func(_ string, q *wire.Quota) bool {
		if q.Tree == 0 || q.Limited() {
			list = append(list, q)
		}
		return len(list) < pageQuotas
	})
	l.db.Locked(func() {
		for i, q := range list {
			list[i] = l.show(q)
		}
	})
	return list, err
}
