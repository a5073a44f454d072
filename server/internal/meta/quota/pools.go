package quota

import (
	"maps"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// An account in a pool counts those files of the whole account that are in the pool, and has limits
// of its own. The default pool has no such accounts, since the first release has made files there
// without counting them.
//
// The shape of the trees is kept only in their whole accounts. So a folder is a tree, and keeps its
// whole account, for as long as it has a limit in any pool.

// in returns the id of the same account in a pool, or as a whole if that is empty.
func (id accountID) in(pool string) accountID {
	id.pool = pool
	return id
}

// InPool says, for a message, which files a quota counts. It is empty if that is all of them.
func InPool(q *wire.Quota) string {
	if q.Pool == "" {
		return ""
	}
	return " in pool " + q.Pool
}

// inPools returns the accounts that a whole one has in pools, by the pools' names.
func (l *Ledger) inPools(whole accountID) (list []*account) {
	for _, pool := range l.poolNames() {
		if a := l.accounts[whole.in(pool)]; a != nil {
			list = append(list, a)
		}
	}
	return list
}

func (l *Ledger) poolNames() []string { return slices.Sorted(maps.Keys(l.pools)) }

// bounds reports whether a tree's whole account has a limit, there or in any pool.
func (l *Ledger) bounds(tree *account) bool {
	if tree.Limited() {
		return true
	}
	for pool := range l.pools {
		if a := l.accounts[idOf(tree.Quota).in(pool)]; a != nil && a.Limited() {
			return true
		}
	}
	return false
}

// BytesIn returns what one copy of all the files in a pool takes. It looks at every account.
func (l *Ledger) BytesIn(pool layout.Pool) (bytes int64) {
	for id, a := range l.accounts {
		switch {
		case id.kind != userOrTreeKind || id.tree != 0: // each file has one user
		case id.pool == wire.StoredPool(pool):
			bytes += a.Bytes
		case pool == layout.DefaultPool:
			bytes -= a.Bytes
		}
	}
	return bytes
}
