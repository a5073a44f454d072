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

// A Reporter shows usage and limits, in replies and as metrics. It changes nothing, and returns
// only copies. Its methods need the DB's lock, unless they say otherwise.
type Reporter struct {
	db       txn.Keyspace
	ledger   *Ledger
	grants   *Grants
	enforcer *Enforcer
}

// show returns a quota as a reply has it, with the limits that apply to it.
func (rep *Reporter) show(stored *wire.Quota) *wire.Quota {
	q := proto.CloneOf(stored)
	q.SetAside = rep.grants.totals[idOf(stored)]
	for _, r := range Resources {
		_, _, own := r.Of(stored)
		applying := rep.ledger.limitsOf(stored, r)
		terms := &wire.QuotaTerms{Soft: applying.soft, Grace: int64(applying.grace), Exempt: own.GetExempt(), Inherited: applying.inherited}
		if !applying.graceEnd.IsZero() {
			terms.OverSince, terms.GraceLeft = own.OverSince, int64(max(time.Until(applying.graceEnd), 0))
		}
		r.set(q, applying.hard, terms)
	}
	if q.Kind == groupKind && !rep.ledger.groupsCounted() {
		q.Bytes, q.Files, q.Counting = max(q.Bytes, 0), max(q.Files, 0), true
	}
	return q
}

// OfUser returns a user's quota.
func (rep *Reporter) OfUser(uid uint32) *wire.Quota {
	return rep.show(rep.ledger.peek(userID(uid)).Quota)
}

// OfGroup returns a group's quota.
func (rep *Reporter) OfGroup(gid uint32) *wire.Quota {
	return rep.show(rep.ledger.peek(groupID(gid)).Quota)
}

// OfOwner returns the quota of a subject that is not an inode, and then those of its further
// groups that have a limit.
func (rep *Reporter) OfOwner(subject *wire.QuotaSubject) ([]*wire.Quota, error) {
	id, err := ownerID(subject)
	if err != nil {
		return nil, err
	}
	if len(subject.Groups) > maxGroupsAsked {
		return nil, wire.Errorf(syscall.EINVAL, "the quotas of at most %d groups can be asked for at once", maxGroupsAsked)
	}
	list := []*wire.Quota{rep.show(rep.ledger.peek(id).Quota)}
	for _, gid := range slices.Compact(slices.Sorted(slices.Values(subject.Groups))) {
		if q := rep.OfGroup(gid); q.Limited() {
			list = append(list, q)
		}
	}
	return list, nil
}

// OfTrees returns the quotas of the limited folders that hold an inode.
func (rep *Reporter) OfTrees(n *wire.Inode) (list []*wire.Quota) {
	for a := range rep.ledger.around(n.Tree) {
		if a.Limited() {
			list = append(list, rep.show(a.Quota))
		}
	}
	return list
}

// ForStatfs returns the quotas that limit a creator's new files at an inode, or only those of
// folders if creator is nil. As ext4 does for a project, it gives the soft limit as the size.
// The creator's group is the one that those files would get.
func (rep *Reporter) ForStatfs(n *wire.Inode, creator *wire.Creator) []*wire.Quota {
	list := rep.OfTrees(n)
	if creator != nil {
		list = append(list, rep.OfUser(creator.Uid), rep.OfGroup(creator.Gid))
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
func (rep *Reporter) List(req *wire.ListQuotasRequest) (list []*wire.Quota, err error) {
	if err := rep.db.Flush(); err != nil {
		return nil, err
	}
	prefix, from := tables.Quotas.Key(), ""
	if req.Groups {
		prefix, from = tables.GroupQuotas.Key(), stateKey+"\x00"
	}
	if req.After != nil {
		from = max(from, idOf(req.After).key()+"\x00")
	}
	err = txn.Scan(rep.db, prefix, from, func(_ string, q *wire.Quota) bool {
		if q.Tree == 0 || q.Limited() {
			list = append(list, q)
		}
		return len(list) < pageQuotas
	})
	rep.db.Locked(func() {
		for i, q := range list {
			list[i] = rep.show(q)
		}
	})
	return list, err
}
