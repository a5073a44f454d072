package snapshots

import (
	"context"

	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// deadlistPage bounds the inodes that are read from a deadlist at once.
const deadlistPage = 512

// eachDead visits, a page at a time, the inodes that have a version whose newest holder is that snapshot.
// It has those pages' histories and inodes cached.
func eachDead(ctx context.Context, db txn.Keyspace, snapshot uint64, visit func(inos []uint64) error) error {
	if err := db.Flush(); err != nil {
		return err
	}
	prefix := tables.Deadlists.Key(snapshot)
	for from := prefix; ctx.Err() == nil; {
		var inos []uint64
		err := db.ScanRaw(from, tables.PrefixEnd(prefix), func(key string, _ []byte) bool {
			inos, from = append(inos, tables.Number(key, 1)), key+"\x00"
			return len(inos) < deadlistPage
		})
		if err == nil && len(inos) > 0 {
			err = db.Load(append(keysOf(tables.Histories, inos), keysOf(tables.Inodes, inos)...)...)
		}
		if err == nil && len(inos) > 0 {
			err = visit(inos)
		}
		if err != nil || len(inos) < deadlistPage {
			return err
		}
	}
	return ctx.Err()
}
