package damage

import (
	"cmp"
	"context"
	"io"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/cluster"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/history"
	"github.com/pfs/pfs/server/internal/meta/jobs"
	"github.com/pfs/pfs/server/internal/meta/owners"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const (
	// listBatch bounds the files whose paths are looked for together.
	listBatch = 64 << 10
	// maxRecalled bounds the files that a forecast takes from their writers.
	maxRecalled = 4096
)

// Reports serves the requests about damage that come to one namespace. They name files by
// their paths in it.
type Reports struct {
	Tracker *Tracker
	Files   *files.Namespace
	Jobs    *jobs.Runner
}

// Route serves pfs damaged, the preview of pfs remove --lost, and the reports of I/O servers.
func (r Reports) Route(s *rpc.Server) {
	rpc.Handle(s, wire.ReportDamage, func(ctx context.Context, req *wire.DamageReport) (*wire.Empty, error) {
		return &wire.Empty{}, r.Tracker.Record(ctx, req.Damage)
	})
	rpc.Handle(s, wire.ListDamage, cluster.OnceRestored(r.Tracker.cluster.Gate, r.startList))
	rpc.Handle(s, wire.StartForecast, r.startForecast)
	rpc.Handle(s, wire.FindPaths, r.findPaths)
}

// findPaths answers with as many paths as fit in a reply.
func (r Reports) findPaths(ctx context.Context, req *wire.PathsRequest) (*wire.PathsReply, error) {
	paths, err := r.Files.Inodes.FindPaths(ctx, req.Inos)
	if err != nil {
		return nil, err
	}
	reply, room := &wire.PathsReply{}, wire.MaxHeader/2
	for _, ino := range req.Inos {
		path := paths.Of(ino)
		if room -= len(path) + 4; room < 0 && len(reply.Paths) > 0 {
			break
		}
		reply.Paths = append(reply.Paths, path)
	}
	return reply, nil
}

func (r Reports) startList(ctx context.Context, req *wire.DamageListRequest) (*wire.Job, error) {
	return r.Jobs.Start(ctx, func(ctx context.Context, out jobs.Output) error {
		names := r.Tracker.Records.Names()
		if req.Limit > 0 {
			names = names[:min(len(names), int(req.Limit))]
		}
		for batch := range slices.Chunk(names, listBatch) {
			if err := r.list(ctx, out, batch); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r Reports) list(ctx context.Context, out io.Writer, names []uint64) error {
	var inos []uint64
	var held []heldFile
	err := r.Tracker.withFiles(ctx, len(names), func(i int) uint64 { return names[i] }, func(_ *txn.Tx, _ int, f owners.File) error {
		n := f.Inode
		if n == nil || !f.Tx.In(r.Files) {
			return nil
		}
		own, layer := r.Tracker.Records.Where(n)
		if own && n.Nlink > 0 {
			inos = append(inos, n.Ino)
			return nil
		}
		claims, err := f.Tx.History().ClaimsOn(f.Tx.Tx, n)
		if snapshot, shown := claims.Newest(cmp.Or(n.Layer(layer).GetSnapshot(), history.Now)); snapshot != 0 && (own || layer != 0) {
			held = append(held, heldFile{f.Tx.History().Alive(snapshot), shown.Ino})
		}
		return err
	})
	for i := 0; i < len(held) && err == nil; i++ {
		err = r.listHeld(out, held[i])
	}
	if err != nil {
		return err
	}
	paths, err := r.Files.Inodes.FindPaths(ctx, inos)
	for i := 0; i < len(inos) && err == nil; i++ {
		_, err = protodelim.MarshalTo(out, &wire.Problem{Kind: wire.ProblemKind_PROBLEM_KIND_LOST, Ino: inos[i], Path: paths.Of(inos[i])})
	}
	return err
}

// A heldFile is one that is damaged only in snapshots, with the newest of those.
type heldFile struct {
	snapshot *records.Snapshot
	ino      uint64
}

func (r Reports) listHeld(out io.Writer, f heldFile) error {
	path, err := r.Files.History.PathIn(r.Files.Inodes, f.snapshot, f.ino)
	if err == nil {
		_, err = protodelim.MarshalTo(out, &wire.Problem{Kind: wire.ProblemKind_PROBLEM_KIND_LOST, Ino: f.ino, Path: path})
	}
	return err
}

// startForecast works out what the loss of a server would do to the files.
func (r Reports) startForecast(ctx context.Context, req *wire.ForecastRequest) (*wire.Job, error) {
	c, forecast, reply := r.Tracker.cluster, &Forecast{Unserved: map[uint32]bool{}, Damaged: r.Tracker.Records.Indexes}, &wire.Forecast{}
	err := r.Tracker.db.Run(ctx, func(tx *txn.Tx) error {
		_, err := c.View().Named(req.Server)
		if req.MustBeGone {
			err = c.CheckRemoval(tx, &wire.RemoveServerRequest{Server: req.Server, Lost: true})
		}
		if err := cmp.Or(c.Gate.CheckNotBehind(), err); err != nil {
			return err
		}
		forecast.Groups, reply.Provisional = prospects(c.View(), req.Server, tx.Now), c.Super().Restoring
		for _, g := range c.View().Groups() {
			forecast.Unserved[g.Id] = !c.View().Served(g, tx.Now)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return r.Jobs.Start(ctx, func(ctx context.Context, out jobs.Output) error {
		if err := addFiles(ctx, r.Tracker.owners, forecast); err != nil {
			return err
		}
		paths, err := r.Files.Inodes.FindPaths(ctx, slices.Concat(forecast.Examples[Saved:]...))
		if err != nil {
			return err
		}
		count := func(fate Fate) *wire.FileCount {
			c := &wire.FileCount{Files: forecast.Totals[fate].Files, Bytes: forecast.Totals[fate].Bytes}
			for _, ino := range forecast.Examples[fate] {
				if path := paths.Of(ino); path != nil {
					c.Paths = append(c.Paths, path)
				}
			}
			return c
		}
		reply.Lost, reply.Outdated, reply.Saved = count(Lost), count(Outdated), count(Saved)
		_, err = protodelim.MarshalTo(out, reply)
		return err
	})
}

// prospects returns what each group of which a server holds a copy has without it.
func prospects(view cluster.View, server uint32, now time.Time) map[uint32]Prospect {
	byGroup := map[uint32]Prospect{}
	for _, g := range view.Groups() {
		if slices.Contains(g.Holders(), server) && g.Salvager == 0 {
			byGroup[g.Id] = Prospect{Current: true}
		}
	}
	for _, loss := range view.IfLost(server, now) {
		byGroup[loss.Group] = Prospect{Old: loss.Salvager != 0, Former: loss.Former}
	}
	return byGroup
}

// addFiles adds all files to a forecast. Where the fate of one depends on what its writers
// have done, it asks them as a salvage would.
func addFiles(ctx context.Context, index *owners.Index, forecast *Forecast) error {
	var open []*wire.Inode
	var firstObjects []*wire.Object
	_, err := index.EachFile(ctx, func(n *wire.Inode) error {
		written := index.LastWritten(n)
		if written == math.MaxUint64 && len(open) < maxRecalled && forecast.FateOf(n, written) != forecast.FateOf(n, 0) {
			open, firstObjects = append(open, n), append(firstObjects, &wire.Object{Ino: n.ObjectIno(), Group: n.Groups[0]})
		} else {
			forecast.Add(n, written)
		}
		return nil
	})
	if err != nil {
		return err
	}
	answers, _, err := index.Of(ctx, firstObjects)
	for i, owner := range answers {
		switch owner.Ownership {
		case wire.Ownership_OWNERSHIP_LIVE:
			forecast.Add(open[i], owner.Written)
		case wire.Ownership_OWNERSHIP_UNKNOWN:
			forecast.Add(open[i], math.MaxUint64)
		}
	}
	return err
}
