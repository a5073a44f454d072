package revocation

import (
	"testing"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
	"github.com/pfs/pfs/server/internal/meta/txn/txntest"
)

func TestRevocationsOutlastARestart(t *testing.T) {
	db, then := txntest.New(t), time.Unix(1000, 0)
	r, err := Load(db)
	expect.NoError(t, err)
	txntest.Do(t, db, func(tx *txn.Tx) error {
		r.Revoke(tx, &wire.Revocation{KeyId: "stolen"})
		r.Revoke(tx, &wire.Revocation{Uid: 7, IssuedBefore: then.UnixNano()})
		r.Revoke(tx, &wire.Revocation{Uid: 7, IssuedBefore: 1}) // an earlier time takes nothing back
		return nil
	})
	loaded, err := Load(db)
	expect.NoError(t, err)
	for u, revoked := range map[*auth.User]bool{
		nil:                                     false,
		{UID: 8, KeyID: "stolen", Issued: then}: true,
		{UID: 8, KeyID: "other", Issued: then.Add(-time.Second)}: false,
		{UID: 7, KeyID: "old", Issued: then.Add(-time.Second)}:   true,
		{UID: 7, KeyID: "new", Issued: then}:                     false,
	} {
		if (r.Check(u) != nil) != revoked || (loaded.Check(u) != nil) != revoked {
			t.Errorf("%+v gives %v, and after a restart %v", u, r.Check(u), loaded.Check(u))
		}
	}
}
