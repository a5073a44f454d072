package damage

import (
	"context"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// KeepAuditing carries out audits as they come up, until ctx ends.
func (t *Tracker) KeepAuditing(ctx context.Context) {
	var failures logonce.Set[string]
	for pause := auditInterval; txn.Sleep(ctx, t.cluster.AuditDue(), pause) == nil; {
		err := t.auditor.Run(ctx)
		if err == nil {
			pause = auditInterval
			continue
		}
		if pause = min(2*pause, maxAuditPause); ctx.Err() == nil && failures.Begin(logonce.Kind(err.Error())) {
			t.log.Warn("an audit failed, and will be tried again", zap.Error(err))
		}
	}
}

// BeginOwedAudits begins the audits that no loss has asked for. A restored backup may have files
// whose objects are gone, and the first release kept no record of its losses. It may commit.
func (t *Tracker) BeginOwedAudits(tx *txn.Tx) {
	super, audited := t.cluster.Super(), t.audited.Get()
	restored := audited.Restore != super.RestoredIno
	if !t.cluster.Gate.Current() || !restored && audited.SequencedSince == super.SequencedSince {
		return
	}
	audited = t.audited.Edit(tx)
	audited.Restore, audited.SequencedSince = super.RestoredIno, super.SequencedSince
	t.cluster.BeginAudits(tx, func(g *wire.Group) bool { return restored || g.Losses > 0 })
}

// Pending implements [Audits].
func (t *Tracker) Pending(ctx context.Context) (groups []*wire.Group, err error) {
	err = t.db.Run(ctx, func(tx *txn.Tx) error {
		t.BeginOwedAudits(tx)
		for _, g := range t.cluster.View().Groups() {
			if g.Audit != nil && t.cluster.Gate.Current() && t.cluster.View().Served(g, tx.Now) {
				groups = append(groups, g)
			}
		}
		return nil
	})
	return groups, err
}

// Scan implements [Audits].
func (t *Tracker) Scan(ctx context.Context, visit func(*wire.Inode) error) (bool, error) {
	return t.owners.EachFile(ctx, visit)
}

// Written implements [Audits].
func (t *Tracker) Written(n *wire.Inode) uint64 { return t.owners.LastWritten(n) }

// Flush implements [Audits].
func (t *Tracker) Flush(ctx context.Context, objects []*wire.Object) error {
	if len(objects) == 0 {
		return nil
	}
	// Until the sessions have reclaimed their leases, no writer can be recalled.
	if err := t.db.Run(ctx, t.owners.AwaitGrace); err != nil {
		return err
	}
	_, late, err := t.owners.Of(ctx, objects)
	if late {
		return ErrLateWriter
	}
	return err
}

// End implements [Audits].
func (t *Tracker) End(ctx context.Context, g *wire.Group) error {
	return t.db.Run(ctx, func(tx *txn.Tx) error {
		// An audit that has been widened meanwhile is not done.
		if t.cluster.View().Group(g.Id).GetAudit().GetSince() >= g.Audit.Since {
			t.cluster.EndAudit(tx, g.Id, g.Losses)
		}
		count := t.Records.Count()
		if count > t.logged {
			t.log.Error("files have lost data: pfs damaged lists them", zap.Uint64("files", count))
		}
		t.logged = count
		return nil
	})
}
