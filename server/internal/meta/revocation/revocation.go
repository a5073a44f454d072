// Package revocation keeps the cluster's list of revoked user keys.
package revocation

import (
	"fmt"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A List has the user keys that no longer count. It is guarded by the DB's lock.
type List struct {
	db    txn.Keyspace
	keys  map[string]bool
	users map[uint32]int64 // revokes the user's keys that were issued before then
}

// Load reads the stored revocations.
func Load(db txn.Keyspace) (*List, error) {
	r := &List{db: db, keys: map[string]bool{}, users: map[uint32]int64{}}
	return r, txn.Scan(db, tables.Revocations.Key(), "", func(_ string, v *wire.Revocation) bool {
		r.add(v)
		return true
	})
}

func (r *List) add(v *wire.Revocation) {
	if v.KeyId != "" {
		r.keys[v.KeyId] = true
	} else {
		r.users[v.Uid] = max(r.users[v.Uid], v.IssuedBefore)
	}
}

// Revoke adds one key, or all keys of a user, and commits.
func (r *List) Revoke(tx *txn.Tx, v *wire.Revocation) {
	key := tables.Revocations.Key() + "key " + v.KeyId
	if v.KeyId == "" {
		v.IssuedBefore = max(v.IssuedBefore, r.users[v.Uid])
		key = tables.Revocations.Key() + fmt.Sprint("user ", v.Uid)
	}
	r.db.Put(tx, key, v)
	r.add(v)
	tx.CommitState()
}

// Check refuses a user whose key has been revoked. u is nil for the cluster key.
func (r *List) Check(u *auth.User) error {
	if u == nil {
		return nil
	}
	if before, ok := r.users[u.UID]; r.keys[u.KeyID] || ok && u.Issued.UnixNano() < before {
		return wire.Failf(wire.CodeRefused, "the user key has been revoked: ask an admin for a new one")
	}
	return nil
}
