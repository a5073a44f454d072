package quota

import (
	"fmt"
	"iter"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/inodes"
)

const (
	userOrTreeKind   = wire.QuotaKind_QUOTA_KIND_USER_OR_TREE
	groupKind        = wire.QuotaKind_QUOTA_KIND_GROUP
	userDefaultKind  = wire.QuotaKind_QUOTA_KIND_USER_DEFAULT
	groupDefaultKind = wire.QuotaKind_QUOTA_KIND_GROUP_DEFAULT
)

// A Kind says what a quota limits.
type Kind string

// A default is of the kind that it applies to.
const (
	User   Kind = "user"
	Group  Kind = "group"
	Folder Kind = "folder"
)

// KindOf returns what a quota limits.
func KindOf(q *wire.Quota) Kind {
	switch {
	case q.Tree != 0:
		return Folder
	case q.Kind == groupKind || q.Kind == groupDefaultKind:
		return Group
	}
	return User
}

// OwnerName names the user or the group of a quota, for a message.
func OwnerName(q *wire.Quota) string { return fmt.Sprint(KindOf(q), " ", idOf(q).number) }

// An accountID names a tree, a user, a group or a default, as a whole or in one pool.
type accountID struct {
	kind   wire.QuotaKind
	tree   uint64
	number uint32 // the uid or the gid
	pool   string
}

func userID(uid uint32) accountID  { return accountID{number: uid} }
func groupID(gid uint32) accountID { return accountID{kind: groupKind, number: gid} }

func idOf(q *wire.Quota) accountID {
	if q.Kind == groupKind {
		return groupID(q.Gid).in(q.Pool)
	}
	return accountID{q.Kind, q.Tree, q.Uid, q.Pool}
}

// key keeps the kinds that the first release would take for users out of its table.
func (id accountID) key() string {
	if id.pool != "" {
		return tables.PoolQuotas.Key(uint64(id.kind), id.tree, uint64(id.number)) + id.pool
	}
	if id.kind == userOrTreeKind {
		return tables.Quotas.Key(id.tree, uint64(id.number))
	}
	return tables.GroupQuotas.Key(uint64(id.kind), uint64(id.number))
}

type account struct {
	*wire.Quota
	// freedBy is when the files removed so far will have been deleted, unless they are open.
	freedBy time.Time
}

// configured reports whether an admin has set anything for the account.
func (a *account) configured() bool {
	set := func(t *wire.QuotaTerms) bool { return t.GetGrace() > 0 || t.GetExempt() }
	return a.Limited() || set(a.BytesTerms) || set(a.FilesTerms)
}

type accounts map[accountID]*account

// peek returns an account, or else an empty one that it does not keep.
func (all accounts) peek(id accountID) *account {
	if a := all[id]; a != nil {
		return a
	}
	if id.kind == groupKind {
		return &account{Quota: &wire.Quota{Kind: id.kind, Gid: id.number, Pool: id.pool}}
	}
	return &account{Quota: &wire.Quota{Kind: id.kind, Tree: id.tree, Uid: id.number, Pool: id.pool}}
}

// open returns an account, which it makes if need be.
func (all accounts) open(id accountID) *account {
	if all[id] == nil {
		all[id] = all.peek(id)
	}
	return all[id]
}

// around yields a tree and those around it, also those whose limits have been cleared.
func (all accounts) around(tree uint64) iter.Seq[*account] {
	return func(yield func(*account) bool) {
		for at := tree; at != 0; {
			a := all[accountID{tree: at}]
			if a == nil || !yield(a) {
				return
			}
			at = a.Outer
		}
	}
}

// payers yields the accounts that an inode's usage is charged to. A default may limit an
// owner that has no account yet, so those that don't exist are yielded too.
func (all accounts) payers(u inodes.Usage) iter.Seq[*account] {
	return func(yield func(*account) bool) {
		both := func(whole *account) bool {
			return yield(whole) && (u.Pool == "" || yield(all.peek(idOf(whole.Quota).in(u.Pool))))
		}
		if both(all.peek(userID(u.UID))) && both(all.peek(groupID(u.GID))) {
			all.around(u.Tree)(both)
		}
	}
}

// pays reports whether the account is charged for that usage.
func (all accounts) pays(a *account, u inodes.Usage) bool {
	switch whole := idOf(a.Quota).in(""); {
	case a.Pool != "" && a.Pool != u.Pool:
		return false
	case a.Tree != 0:
		return all.within(u.Tree, a.Tree)
	default:
		return whole == userID(u.UID) || whole == groupID(u.GID)
	}
}
