package damage

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/cluster"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/owners"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const (
	// auditInterval is the time between two looks for pending audits. maxAuditPause bounds it
	// after audits that failed, each of which costs a scan.
	auditInterval = 200 * time.Millisecond
	maxAuditPause = 30 * time.Second
)

// A Tracker stores the damage records, and keeps them in step with the inodes. The records
// have a lock of their own, and change only while a transaction commits.
type Tracker struct {
	Records Records

	db       txn.Keyspace
	cluster  *cluster.Cluster
	owners   *owners.Index
	log      *zap.Logger
	auditor  Auditor
	reviewer Reviewer

	// These are guarded by the DB's lock.
	audited *txn.Cell[*records.Audited]
	logged  uint64 // the number of damaged files after the last audit
}

// Load reads the stored records. The tracker must be made an observer of each namespace's inodes.
func Load(db txn.Keyspace, c *cluster.Cluster, index *owners.Index, primaries Primaries, log *zap.Logger) (t *Tracker, err error) {
	t = &Tracker{db: db, cluster: c, owners: index, log: log}
	t.auditor, t.reviewer = Auditor{Audits: t, Primaries: primaries}, Reviewer{Records: &t.Records, Reviews: t, Primaries: primaries}
	if t.audited, _, err = txn.LoadCell(db, tables.Audited.Key(), new(records.Audited)); err != nil {
		return nil, err
	}
	return t, txn.Scan(db, tables.Damage.Key(), "", func(key string, stored *wire.DamageRecord) bool {
		t.Records.Load(tables.Number(key, 0), stored)
		return true
	})
}

func (t *Tracker) saveIn(tx *txn.Tx) Save {
	return func(name uint64, record *wire.DamageRecord) {
		if record == nil {
			t.db.Delete(tx, tables.Damage.Key(name))
		} else {
			t.db.Put(tx, tables.Damage.Key(name), record)
		}
	}
}

// Stored implements [inodes.Observer].
func (t *Tracker) Stored(tx *txn.Tx, n *wire.Inode, _ inodes.Usage) {
	t.Records.Changed(n, t.saveIn(tx))
}

// Deleted implements [inodes.Observer].
func (t *Tracker) Deleted(tx *txn.Tx, n *wire.Inode) {
	t.Records.Follow(n.ObjectIno(), nil, t.saveIn(tx))
}

// Concerns reports whether some bytes of a file are lost, or may be.
func (t *Tracker) Concerns(tx *files.Tx, n *wire.Inode) bool {
	return Matters(n) && (t.Records.Has(n) || t.audited.Get().Restore != t.cluster.Super().RestoredIno ||
		slices.ContainsFunc(n.Groups, func(id uint32) bool {
			g := t.cluster.View().Group(id)
			return g.GetSalvager() != 0 || g.GetAudit() != nil && !g.Audit.Precaution && tx.LastWritten(n) >= g.Audit.Since
		}))
}

// announce recalls the leases on a file, so that clients fetch a view that says whether it is
// damaged. Nothing waits for them, since one may be stuck on the damage.
func announce(f owners.File) { _ = f.Tx.Call.RecallInode(f.Inode) }

// withFiles runs an operation for each of count names of objects, and returns once all is
// durable. It skips a name of which it can't be known whether a file has it.
func (t *Tracker) withFiles(ctx context.Context, count int, name func(i int) uint64, op func(tx *txn.Tx, i int, f owners.File) error) error {
	for i := range count {
		_, err := t.db.Start(ctx, func(tx *txn.Tx) error {
			if err := t.cluster.Gate.CheckRestored(); err != nil {
				return err
			}
			if err := t.owners.AwaitGrace(tx); err != nil {
				return err
			}
			f, sure, err := t.owners.Find(tx, name(i))
			if !sure {
				return err
			}
			return op(tx, i, f)
		})
		if err != nil {
			return err
		}
	}
	return t.db.Flush()
}

// Record stores damage durably. It leaves out what belongs to no file.
func (t *Tracker) Record(ctx context.Context, found []*wire.Damage) error {
	name := func(i int) uint64 { return found[i].GetObject().GetIno() }
	return t.withFiles(ctx, len(found), name, func(tx *txn.Tx, i int, f owners.File) error {
		switch n := f.Inode; {
		case n == nil || !files.Holds(n, found[i].Object):
		case Matters(n):
			tx.OnCommit(func() {
				if t.Records.Add(n, found[i], t.saveIn(tx)) {
					announce(f)
				}
			})
		case n.Size == 0 && !n.Inline:
			// The lost bytes of an empty file would show once it grew, so they are cut off.
			if err := f.Tx.Call.RecallInode(n); err != nil {
				return err
			}
			if err := f.Tx.Settle(n); err != nil || n.Size > 0 {
				return err
			}
			return f.Tx.Truncate(n, 0)
		}
		return nil
	})
}

// Current implements [Files].
func (t *Tracker) Current(ctx context.Context, objects []*wire.Object) ([]*wire.Object, error) {
	current := make([]*wire.Object, len(objects))
	name := func(i int) uint64 { return objects[i].Ino }
	return current, t.withFiles(ctx, len(objects), name, func(tx *txn.Tx, i int, f owners.File) error {
		n := f.Inode
		// What a lost writer left past the end of the file is no damage, once it is cut off.
		if n.GetWriting() == wire.Writing_WRITING_EXCLUSIVE {
			if err := f.Tx.Settle(n); err != nil {
				return err
			}
		}
		tx.OnCommit(func() { t.Records.Follow(name(i), n, t.saveIn(tx)) })
		if n != nil && Matters(n) && files.Holds(n, objects[i]) {
			current[i] = files.ObjectOf(n, int(objects[i].Index))
		}
		return nil
	})
}

// Amend implements [Reviews].
func (t *Tracker) Amend(ctx context.Context, review Review) error {
	return t.withFiles(ctx, 1, func(int) uint64 { return review.Name }, func(tx *txn.Tx, _ int, f owners.File) error {
		tx.OnCommit(func() {
			if n := f.Inode; n != nil && review.isOf(n) && t.Records.Amend(review, t.saveIn(tx)) {
				t.log.Info("a damaged file is whole again", zap.Uint64("inode", n.Ino))
				announce(f)
			}
		})
		return nil
	})
}

// Review reviews the records that are due, if the metadata can be trusted. Only one goroutine may call it.
func (t *Tracker) Review(ctx context.Context) error {
	var current bool
	if t.db.Locked(func() { current = t.cluster.Gate.Current() }); !current {
		return nil
	}
	return t.reviewer.Run(ctx)
}
