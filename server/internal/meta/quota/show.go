package quota

import (
	"cmp"
	"slices"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/layout"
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
	if q.Tree != 0 && q.Pool != "" {
		tree := rep.ledger.peek(idOf(q).in(""))
		q.Folder, q.Counting = tree.Folder, tree.Counting
	}
	if q.Kind == groupKind && q.Pool == "" && !rep.ledger.groupsCounted() {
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

// limited returns those quotas of a whole account that have a limit: the one in the subject's pool, or
// else the whole one, and if the subject asks for them those in all pools.
func (rep *Reporter) limited(whole accountID, subject *wire.QuotaSubject) []*wire.Quota {
	list := append([]*wire.Quota{rep.show(rep.ledger.peek(whole.in(subject.GetPool())).Quota)}, rep.inPools(whole, subject)...)
	return slices.DeleteFunc(list, func(q *wire.Quota) bool { return !q.Limited() })
}

// inPools returns the quotas with a limit that a whole account has in pools, if the subject asks for them.
func (rep *Reporter) inPools(whole accountID, subject *wire.QuotaSubject) (list []*wire.Quota) {
	if !subject.GetWithPools() || subject.Pool != "" {
		return nil
	}
	for _, pool := range rep.ledger.poolNames() {
		if q := rep.show(rep.ledger.peek(whole.in(pool)).Quota); q.Limited() {
			list = append(list, q)
		}
	}
	return list
}

// OfOwner returns the quota of a subject that is not an inode, and then those in its pools and
// those of its further groups that have a limit.
func (rep *Reporter) OfOwner(subject *wire.QuotaSubject) ([]*wire.Quota, error) {
	id, err := ownerID(subject)
	if err != nil {
		return nil, err
	}
	if len(subject.Groups) > maxGroupsAsked {
		return nil, wire.Errorf(syscall.EINVAL, "the quotas of at most %d groups can be asked for at once", maxGroupsAsked)
	}
	list := append([]*wire.Quota{rep.show(rep.ledger.peek(id).Quota)}, rep.inPools(id, subject)...)
	for _, gid := range slices.Compact(slices.Sorted(slices.Values(subject.Groups))) {
		list = append(list, rep.limited(groupID(gid), subject)...)
	}
	return list, nil
}

// OfTrees returns the quotas of the limited folders that hold an inode. Of the subject, which may
// be nil, only the pools count.
func (rep *Reporter) OfTrees(n *wire.Inode, subject *wire.QuotaSubject) (list []*wire.Quota) {
	for a := range rep.ledger.around(n.Tree) {
		list = append(list, rep.limited(idOf(a.Quota), subject)...)
	}
	return list
}

// ForStatfs returns the quotas that limit a creator's new files at an inode, or only those of
// folders if creator is nil. As ext4 does for a project, it gives the soft limit as the size.
// The creator's group and the pool are those that the files would get.
func (rep *Reporter) ForStatfs(n *wire.Inode, creator *wire.Creator, pool layout.Pool) []*wire.Quota {
	all := &wire.QuotaSubject{WithPools: true}
	list := rep.OfTrees(n, all)
	if creator != nil {
		list = slices.Concat(list, []*wire.Quota{rep.OfUser(creator.Uid), rep.OfGroup(creator.Gid)},
			rep.inPools(userID(creator.Uid), all), rep.inPools(groupID(creator.Gid), all))
	}
	list = slices.DeleteFunc(list, func(q *wire.Quota) bool { return !q.Limited() || q.Pool != "" && q.Pool != string(pool) })
	for i, q := range list {
		// The creator need not be a member of the group, so it is told only what df shows.
		list[i] = &wire.Quota{
			Kind: q.Kind, Tree: q.Tree, Uid: q.Uid, Gid: q.Gid, Bytes: q.Bytes, Files: q.Files,
			MaxBytes: cmp.Or(q.BytesTerms.Soft, q.MaxBytes), MaxFiles: cmp.Or(q.FilesTerms.Soft, q.MaxFiles),
		}
	}
	return list
}

// List returns the next page of a listing. It reads the store, and must be called without the lock.
func (rep *Reporter) List(req *wire.ListQuotasRequest) (list []*wire.Quota, err error) {
	if err := rep.db.Flush(); err != nil {
		return nil, err
	}
	prefix, from := tables.Quotas.Key(), ""
	if req.Pools {
		prefix = tables.PoolQuotas.Key()
	} else if req.Groups {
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
