package meta

import (
	"cmp"
	"context"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/damage"
)

const (
	// listBatch bounds the files whose paths are looked for together.
	listBatch = 64 << 10
	// maxRecalled bounds the files that a forecast takes from their writers.
	maxRecalled = 4096
)

// startList lists the damaged files with their paths.
func (d *damageStore) startList(ctx context.Context, req *wire.DamageListRequest) (*wire.Job, error) {
	return d.server.startJob(ctx, func(j *job) error {
		names := d.records.Names()
		if req.Limit > 0 {
			names = names[:min(len(names), int(req.Limit))]
		}
		for batch := range slices.Chunk(names, listBatch) {
			if err := d.list(j, batch); err != nil {
				return err
			}
		}
		return nil
	})
}

func (d *damageStore) list(j *job, names []uint64) error {
	var inos []uint64
	err := d.withFiles(j.ctx, len(names), func(i int) uint64 { return names[i] }, func(_ *txn, _ int, n *wire.Inode) error {
		if n.GetNlink() > 0 && d.records.Has(n) {
			inos = append(inos, n.Ino)
		}
		return nil
	})
	if err != nil {
		return err
	}
	paths := newPathFinder(d.server)
	if err := paths.find(j.ctx, inos); err != nil {
		return err
	}
	for _, ino := range inos {
		if _, err := protodelim.MarshalTo(j, &wire.Problem{Kind: wire.ProblemKind_PROBLEM_KIND_LOST, Ino: ino, Path: paths.path(ino)}); err != nil {
			return err
		}
	}
	return nil
}

// startForecast works out what the loss of a server would do to the files.
func (d *damageStore) startForecast(ctx context.Context, req *wire.ForecastRequest) (*wire.Job, error) {
	forecast, reply := &damage.Forecast{Groups: map[uint32]damage.Prospect{}}, &wire.Forecast{}
	err := d.server.run(ctx, 0, func(tx *txn) error {
		_, err := tx.cluster.Named(req.Server)
		if req.MustBeGone {
			err = tx.cluster.CheckRemoval(&wire.RemoveServerRequest{Server: req.Server, Lost: true}, tx.now)
		}
		if err := cmp.Or(tx.checkNotBehind(), err); err != nil {
			return err
		}
		for _, g := range tx.cluster.Groups() {
			if slices.Contains(g.Holders(), req.Server) && g.Salvager == 0 {
				forecast.Groups[g.Id] = damage.Prospect{Current: true}
			}
		}
		for _, loss := range tx.cluster.IfLost(req.Server, tx.now) {
			forecast.Groups[loss.Group] = damage.Prospect{Old: loss.Salvager != 0, Former: loss.Former}
		}
		reply.Provisional = tx.super.Restoring
		return nil
	})
	if err != nil {
		return nil, err
	}
	return d.server.startJob(ctx, func(j *job) error {
		if err := d.foresee(j.ctx, forecast); err != nil {
			return err
		}
		paths := newPathFinder(d.server)
		if err := paths.find(j.ctx, slices.Concat(forecast.Examples[damage.Saved:]...)); err != nil {
			return err
		}
		count := func(fate damage.Fate) *wire.FileCount {
			c := &wire.FileCount{Files: forecast.Totals[fate].Files, Bytes: forecast.Totals[fate].Bytes}
			for _, ino := range forecast.Examples[fate] {
				if path := paths.path(ino); path != nil {
					c.Paths = append(c.Paths, path)
				}
			}
			return c
		}
		reply.Lost, reply.Outdated, reply.Saved = count(damage.Lost), count(damage.Outdated), count(damage.Saved)
		_, err := protodelim.MarshalTo(j, reply)
		return err
	})
}

// foresee adds all files to a forecast. Where the fate of one turns on what its
// writers have done, it asks as a salvage would.
func (d *damageStore) foresee(ctx context.Context, forecast *damage.Forecast) error {
	var open []*wire.Inode
	var objects []*wire.Object
	_, err := d.Scan(ctx, func(n *wire.Inode) error {
		written := d.Written(n)
		if written == math.MaxUint64 && len(open) < maxRecalled && forecast.FateOf(n, written) != forecast.FateOf(n, 0) {
			open, objects = append(open, n), append(objects, &wire.Object{Ino: n.ObjectIno(), Group: n.Groups[0]})
		} else {
			forecast.Add(n, written)
		}
		return nil
	})
	if err != nil {
		return err
	}
	owners, _, err := d.server.owners.ofObjects(ctx, objects)
	for i, owner := range owners {
		switch owner.Ownership {
		case wire.Ownership_OWNERSHIP_LIVE:
			forecast.Add(open[i], owner.Written)
		case wire.Ownership_OWNERSHIP_UNKNOWN:
			forecast.Add(open[i], math.MaxUint64)
		}
	}
	return err
}
