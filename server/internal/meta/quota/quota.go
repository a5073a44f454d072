// Package quota counts the bytes and files of each user, each group and each limited folder,
// and enforces their limits. Each of these types has one job, and uses only those above it:
//
//   - A [Ledger] has the accounts, with their usage, limits and grace times. terms.go says which
//     limits apply to an account.
//   - [Grants] has what is set aside for the files that user keys write.
//   - [Trees] says which limited folder an inode is charged to, and counts a new one.
//   - An [Enforcer] refuses what would pass a limit, and works out the grants that clients obey.
//   - A [Meter] holds clients with a user key to their grants.
//   - An [Editor] changes limits.
//   - A [Reporter] shows quotas in replies and as metrics.
//
// Each account has a further one for each pool in which it has files or a limit. pools.go has those.
//
// The requests of pfs quota are served by [ops.Usage].
//
// A further kind of account needs its field in wire.Quota and in inodes.Usage, and a key
// (accountID). It must then be yielded by accounts.payers, and added up in recount.go.
package quota

import (
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Quotas has the parts that keep the quotas of one namespace.
type Quotas struct {
	Ledger   *Ledger
	Grants   *Grants
	Trees    *Trees
	Enforcer *Enforcer
	Meter    *Meter
	Editor   *Editor
	Reporter *Reporter
}

// Load reads the accounts and grants of a namespace, and begins to observe its inodes.
func Load(table *inodes.Table) (*Quotas, error) {
	db := table.Keyspace()
	// If this record is damaged, the groups are counted anew.
	state, _, err := txn.LoadCell(db, stateKey, new(records.QuotaState))
	if err != nil && !records.IsDamaged(err) {
		return nil, err
	}
	ledger, err := loadLedger(db, state)
	if err != nil {
		return nil, err
	}
	grants, err := loadGrants(db, ledger.accounts)
	if err != nil {
		return nil, err
	}
	// The grants come first. They must leave a tree's total before the ledger drops its account.
	table.Observe(grants)
	table.Observe(ledger)
	trees := &Trees{db: db, ledger: ledger, grants: grants}
	enforcer := &Enforcer{ledger: ledger, grants: grants, refusals: map[Kind]uint64{}}
	return &Quotas{
		Ledger:   ledger,
		Grants:   grants,
		Trees:    trees,
		Enforcer: enforcer,
		Meter:    &Meter{state: state, accounts: ledger.accounts, grants: grants, enforcer: enforcer},
		Editor:   &Editor{ledger: ledger, trees: trees},
		Reporter: &Reporter{db: db, ledger: ledger, grants: grants, enforcer: enforcer},
	}, nil
}

// MayLimit reports whether some quota could refuse a change of the inode, or a new inode in it.
func (q *Quotas) MayLimit(n *wire.Inode) bool {
	return q.Ledger.limitsOwners() || q.Ledger.Uncounted() > 0 || q.Trees.Limiting(n.Tree) != 0
}
