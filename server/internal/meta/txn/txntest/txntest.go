// Package txntest gives the tests of the metadata server's parts a real store in memory.
package txntest

import (
	"cmp"
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/pfs/pfs/server/internal/meta/store"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// New returns an empty keyspace whose store is closed when the test ends.
func New(t testing.TB) txn.Keyspace {
	s, err := store.OpenPebble(vfs.NewMem(), "namespace", zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	db := txn.New(s)
	t.Cleanup(func() {
		if err := errors.Join(db.Flush(), s.Close()); err != nil {
			t.Error(err)
		}
	})
	return db.Keyspace("")
}

// Do runs an operation that must succeed.
func Do(t testing.TB, k txn.Keyspace, op func(*txn.Tx) error) {
	t.Helper()
	if err := k.Run(t.Context(), op); err != nil {
		t.Fatal(err)
	}
}

// Abort runs an operation that must get to its end, and then makes it fail.
func Abort(t testing.TB, k txn.Keyspace, op func(*txn.Tx) error) {
	t.Helper()
	aborted := errors.New("the test aborts the operation")
	if err := k.Run(t.Context(), func(tx *txn.Tx) error { return cmp.Or(op(tx), aborted) }); !errors.Is(err, aborted) {
		t.Fatal(err)
	}
}
