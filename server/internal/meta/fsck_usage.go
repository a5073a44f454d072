package meta

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/pfs/pfs/internal/wire"
)

// An audit is the usage in a snapshot: as it is stored, and as the inodes add up.
type audit struct {
	stored ledger
	// counted has, for a tree, only the inodes that name it.
	counted map[accountID]usage
}

type usage struct{ bytes, files int64 }

func (u usage) plus(v usage) usage { return usage{u.bytes + v.bytes, u.files + v.files} }

func newAudit() audit { return audit{stored: newLedger(), counted: map[accountID]usage{}} }

func (a *audit) countInode(n *wire.Inode) {
	own, owner, tree := usage{n.Taken(), 1}, accountID{uid: n.Uid}, accountID{tree: n.Tree}
	if a.counted[owner] = a.counted[owner].plus(own); n.Tree != 0 {
		a.counted[tree] = a.counted[tree].plus(own)
	}
}

// countQuota reports whether the record makes sense.
func (a *audit) countQuota(key string, value []byte) bool {
	q := new(wire.Quota)
	if decode(key, value, q) != nil || idOf(q).key() != key {
		return false
	}
	a.stored.accounts[idOf(q)] = &account{Quota: q}
	return true
}

// trueUsage returns what each account should have.
func (a *audit) trueUsage() map[accountID]usage {
	totals := map[accountID]usage{}
	for id := range a.stored.accounts {
		totals[id] = usage{}
	}
	for id, own := range a.counted {
		if id.tree == 0 {
			totals[id] = own
		}
		for tree := range a.stored.around(id.tree) {
			totals[idOf(tree.Quota)] = totals[idOf(tree.Quota)].plus(own)
		}
	}
	return totals
}

// checkUsage repairs by the difference, which changes since the census leave as it is.
func (c *checker) checkUsage() error {
	if len(c.damaged) > 0 {
		return nil // what a damaged inode takes is not known
	}
	totals := c.audit.trueUsage()
	ids := slices.SortedFunc(maps.Keys(totals), func(a, b accountID) int { return cmp.Compare(a.key(), b.key()) })
	for _, id := range ids {
		stored, counted := c.audit.stored.open(id), totals[id]
		if counted == (usage{stored.Bytes, stored.Files}) {
			continue
		}
		whose := "the folder"
		if id.tree == 0 {
			whose = fmt.Sprint("user ", id.uid)
		}
		p := problem(wire.ProblemKind_PROBLEM_KIND_COUNT, stored.Folder, "%s has %d bytes in %d files, but its quota counts %d in %d",
			whose, counted.bytes, counted.files, stored.Bytes, stored.Files)
		err := c.mend(p, func(tx *txn) error {
			if id.tree != 0 && tx.ledger.accounts[id] == nil {
				return errMoved
			}
			a := tx.ledger.open(id)
			a.Bytes, a.Files = a.Bytes+counted.bytes-stored.Bytes, a.Files+counted.files-stored.Files
			tx.saveAccount(a)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
