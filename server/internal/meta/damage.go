package meta

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/damage"
	"github.com/pfs/pfs/striping"
)

// A damageStore keeps the damage records in step with the namespace and in the store.
// It is what package damage sees of the server.
type damageStore struct {
	server  *Server
	records damage.Records
	news    chan struct{} // wakes the auditor

	// These are guarded by Server.mu.
	audited *Audited
	logged  uint64 // the number of damaged files after the last audit
}

func newDamageStore(s *Server) *damageStore {
	return &damageStore{server: s, audited: new(Audited), news: make(chan struct{}, 1)}
}

func (d *damageStore) recover() error {
	s := d.server
	return errors.Join(
		scan(s, auditedTable.key(), "", func(_ string, stored *Audited) bool {
			d.audited = stored
			return true
		}),
		scan(s, damageTable.key(), "", func(key string, stored *wire.DamageRecord) bool {
			d.records.Load(keyNumber(key, 0), stored)
			return true
		}))
}

// saveDamage is a [damage.Save].
func (tx *txn) saveDamage(name uint64, record *wire.DamageRecord) {
	if record == nil {
		tx.delete(damageTable.key(name))
	} else {
		tx.put(damageTable.key(name), record)
	}
}

// concerns reports whether some bytes of a file are lost, or may be.
func (d *damageStore) concerns(tx *txn, n *wire.Inode) bool {
	return damage.Matters(n) && (d.records.Has(n) || d.audited.Restore != tx.super.RestoredIno ||
		slices.ContainsFunc(n.Groups, func(id uint32) bool {
			g := tx.cluster.Group(id)
			return g.GetSalvager() != 0 || g.GetAudit() != nil && tx.lastWritten(n) >= g.Audit.Since
		}))
}

// announce recalls the leases on a file, so that clients fetch a view that says whether
// it is damaged. Nothing waits for them: one may be stuck on the damage.
func announce(tx *txn, n *wire.Inode) { _ = tx.prepare(change{inode: n}) }

// withFiles runs an operation for each of count names of objects, and returns once
// all is durable. The file is nil if there is none, and op is not run if that is unknown.
func (d *damageStore) withFiles(ctx context.Context, count int, name func(i int) uint64, op func(tx *txn, i int, n *wire.Inode) error) error {
	s := d.server
	for i := range count {
		_, err := s.start(ctx, 0, func(tx *txn) error {
			if err := tx.checkRestored(); err != nil {
				return err
			}
			if err := tx.awaitGrace(); err != nil {
				return err
			}
			n, sure, err := s.owners.fileOf(tx, name(i))
			if !sure {
				return err
			}
			return op(tx, i, n)
		})
		if err != nil {
			return err
		}
	}
	return s.await(s.journal.Newest())
}

func (d *damageStore) report(ctx context.Context, req *wire.DamageReport) (*wire.Empty, error) {
	return &wire.Empty{}, d.Record(ctx, req.Damage)
}

// Record leaves out what belongs to no file.
func (d *damageStore) Record(ctx context.Context, found []*wire.Damage) error {
	name := func(i int) uint64 { return found[i].GetObject().GetIno() }
	return d.withFiles(ctx, len(found), name, func(tx *txn, i int, n *wire.Inode) error {
		switch {
		case n == nil || !damage.Holds(n, found[i].Object):
		case damage.Matters(n):
			if d.records.Add(n, found[i], tx.saveDamage) {
				announce(tx, n)
			}
		case n.Size == 0 && !n.Inline:
			return tx.emptyObjects(n)
		}
		return nil
	})
}

// emptyObjects cuts off the lost bytes of an empty file, which would show once it grew.
func (tx *txn) emptyObjects(n *wire.Inode) error {
	pattern, err := striping.New(n.Layout.Value())
	if err == nil {
		err = tx.prepare(change{inode: n})
	}
	if err == nil {
		tx.cut(n, pattern, 0)
	}
	return err
}

func (d *damageStore) Current(ctx context.Context, objects []*wire.Object) ([]*wire.Object, error) {
	current := make([]*wire.Object, len(objects))
	name := func(i int) uint64 { return objects[i].Ino }
	return current, d.withFiles(ctx, len(objects), name, func(tx *txn, i int, n *wire.Inode) error {
		// What a lost writer left past the end of the file is no damage, once it is cut off.
		if n.GetWriting() == wire.Writing_WRITING_EXCLUSIVE {
			if err := tx.settle(n); err != nil {
				return err
			}
		}
		d.records.Follow(name(i), n, tx.saveDamage)
		if n != nil && damage.Matters(n) && damage.Holds(n, objects[i]) {
			current[i] = damage.ObjectOf(n, int(objects[i].Index))
		}
		return nil
	})
}

func (d *damageStore) Amend(ctx context.Context, review damage.Review) error {
	return d.withFiles(ctx, 1, func(int) uint64 { return review.Name }, func(tx *txn, _ int, n *wire.Inode) error {
		if n != nil && n.Generation == review.Generation && d.records.Amend(review, tx.saveDamage) {
			tx.config.Log.Info("a damaged file is whole again", zap.Uint64("inode", n.Ino))
			announce(tx, n)
		}
		return nil
	})
}
