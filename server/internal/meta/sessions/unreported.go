package sessions

import (
	"time"

	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// UnreportedReads knows until when files may have been read with no effect on their access times.
// The first release's clients report no reads, its server takes none, and a restore forgets those
// since the backup. The last two show in a new era: see Super.sequenced_since. It is guarded by
// the DB's lock.
type UnreportedReads struct {
	cluster Cluster
	record  *txn.Cell[*records.UnreportedReads]
}

func loadUnreportedReads(db txn.Keyspace, cluster Cluster) (*UnreportedReads, error) {
	record, _, err := txn.LoadCell(db, tables.UnreportedReads.Key(), new(records.UnreportedReads))
	if records.IsDamaged(err) {
		err = nil // and it is of no era
	}
	return &UnreportedReads{cluster, record}, err
}

// BeginNamespace notes that a namespace is new, and so has missed no read.
func (u *UnreportedReads) BeginNamespace(tx *txn.Tx) {
	u.record.Edit(tx).Era = new(u.cluster.Super().SequencedSince)
}

// Until returns that moment, in nanoseconds since 1970. It is 0 if every read has been reported.
func (u *UnreportedReads) Until(now time.Time) int64 {
	if r := u.record.Get(); u.current() && !r.Ongoing {
		return r.Until
	}
	return now.UnixNano()
}

func (u *UnreportedReads) current() bool {
	era := u.record.Get().Era
	return era != nil && *era == u.cluster.Super().SequencedSince
}

// note is told whether any client of the first release has a session.
func (u *UnreportedReads) note(tx *txn.Tx, ongoing bool) {
	if !u.current() || ongoing != u.record.Get().Ongoing {
		r := u.record.Edit(tx)
		r.Era, r.Until, r.Ongoing = new(u.cluster.Super().SequencedSince), max(r.Until, tx.Now.UnixNano()), ongoing
	}
}
