package meta

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/trouble"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/damage"
)

// maxAuditPause bounds the pause after audits that failed, each of which costs a scan.
const maxAuditPause = 30 * time.Second

// start runs the auditor and the reviewer until the server stops.
func (d *damageStore) start(ctx context.Context) {
	s := d.server
	s.workers.Go(func() { d.keepAuditing(ctx) })
	reviewer := &damage.Reviewer{Records: &d.records, Reviews: d, Primaries: primaries{s}}
	s.every(ctx, func(ctx context.Context) error {
		s.mu.Lock()
		serving := d.serving()
		s.mu.Unlock()
		if !serving {
			return nil
		}
		return reviewer.Run(ctx)
	})
}

// serving reports whether the namespace and the map can be trusted.
func (d *damageStore) serving() bool {
	s := d.server
	return s.confirmed && !s.super.Restoring && s.super.Behind == 0
}

func (d *damageStore) keepAuditing(ctx context.Context) {
	auditor := damage.Auditor{Audits: d, Primaries: primaries{d.server}}
	var failures trouble.Set[string]
	for pause := tick; sleep(ctx, d.news, pause) == nil; {
		err := auditor.Run(ctx)
		if err == nil {
			pause = tick
			continue
		}
		if pause = min(2*pause, maxAuditPause); ctx.Err() == nil && failures.Begin(trouble.Kind(err.Error())) {
			d.server.config.Log.Warn("an audit failed, and will be tried again", zap.Error(err))
		}
	}
}

// groupChanged wakes the auditor if the group has work for it.
func (d *damageStore) groupChanged(g *wire.Group) {
	if g.Audit != nil {
		select {
		case d.news <- struct{}{}:
		default:
		}
	}
}

// beginOwed begins the audits that no loss has asked for. A restored backup may have
// files whose objects are gone, and the first release kept no record of its losses.
func (d *damageStore) beginOwed(tx *txn) {
	restored := d.audited.Restore != tx.super.RestoredIno
	if !d.serving() || !restored && d.audited.SequencedSince == tx.super.SequencedSince {
		return
	}
	for _, g := range tx.cluster.Groups() {
		if restored || g.Losses > 0 {
			tx.cluster.BeginAudit(g.Id)
		}
	}
	d.audited = &Audited{Restore: tx.super.RestoredIno, SequencedSince: tx.super.SequencedSince}
	tx.put(auditedTable.key(), d.audited)
	tx.saveCluster()
}

func (d *damageStore) Pending(ctx context.Context) (groups []*wire.Group, err error) {
	err = d.server.run(ctx, 0, func(tx *txn) error {
		d.beginOwed(tx)
		for _, g := range tx.cluster.Groups() {
			if g.Audit != nil && d.serving() && tx.cluster.Served(g, tx.now) {
				groups = append(groups, g)
			}
		}
		return nil
	})
	return groups, err
}

func (d *damageStore) Scan(ctx context.Context, visit func(*wire.Inode) error) (bool, error) {
	return d.server.owners.eachInode(ctx, visit)
}

func (d *damageStore) Written(n *wire.Inode) uint64 {
	d.server.mu.Lock()
	defer d.server.mu.Unlock()
	return (&txn{Server: d.server}).lastWritten(n)
}

func (d *damageStore) Flush(ctx context.Context, objects []*wire.Object) error {
	if len(objects) == 0 {
		return nil
	}
	// Until the sessions have reclaimed their leases, no writer can be recalled.
	if err := d.server.run(ctx, 0, (*txn).awaitGrace); err != nil {
		return err
	}
	_, late, err := d.server.owners.ofObjects(ctx, objects)
	if late {
		return damage.ErrLateWriter
	}
	return err
}

func (d *damageStore) End(ctx context.Context, g *wire.Group) error {
	return d.server.run(ctx, 0, func(tx *txn) error {
		// An audit that has been widened meanwhile is not done.
		if tx.cluster.Group(g.Id).GetAudit().GetSince() >= g.Audit.Since {
			tx.endAudit(g.Id, g.Losses)
		}
		if count := d.records.Count(); count > d.logged {
			tx.config.Log.Error("files have lost data: pfs damaged lists them", zap.Uint64("files", count))
		}
		d.logged = d.records.Count()
		return nil
	})
}

// primaries implements [damage.Primaries].
type primaries struct{ server *Server }

// mapVersion returns a version of the map by which the group is served.
func (p primaries) mapVersion(group uint32) (uint64, error) {
	s := p.server
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.cluster.Served(s.cluster.Group(group), time.Now()) {
		return 0, fmt.Errorf("no I/O server serves group %d", group)
	}
	return s.super.MapVersion, nil
}

func (p primaries) Inspect(ctx context.Context, req *wire.InspectRequest) (*wire.DamageReport, error) {
	version, err := p.mapVersion(req.Group)
	if err != nil {
		return nil, err
	}
	return p.server.objects.Inspect(ctx, version, req)
}

func (p primaries) Digest(ctx context.Context, req *wire.DigestRequest) (*wire.Digest, error) {
	version, err := p.mapVersion(req.Object.Group)
	if err != nil {
		return nil, err
	}
	return p.server.objects.DigestPage(ctx, version, req.Object, req.Offset, req.Verify)
}
