package meta

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/telemetry/metrics"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/tiering"
)

// newMover returns what carries out a namespace's rules for tiering.
func (s *Server) newMover(ns *servedNamespace) *tiering.Mover {
	return &tiering.Mover{Rules: ns.tiers, Converter: ns.converter, Current: s.cluster.Gate.Current, Rooms: s.rooms}
}

// rooms returns that of each pool, as df shows it.
func (s *Server) rooms(ctx context.Context) (map[layout.Pool]tiering.Room, error) {
	status, err := s.status(ctx, nil)
	if err != nil {
		return nil, err
	}
	rooms := map[layout.Pool]tiering.Room{}
	for _, p := range status.Pools {
		own := proto.CloneOf(status)
		s.narrowForDf(own, p.Pool())
		space := own.Space()
		rooms[p.Pool()] = tiering.Room{Total: space.Total, Available: space.Available}
	}
	return rooms, nil
}

func reportTiering(r metrics.Report, t *wire.TierTotals) {
	r.Gauge("pfs_cluster_tier_rules", "Folders that have a rule for tiering.", float64(t.Rules))
	r.Gauge("pfs_cluster_tier_failing_rules", "Those of them with a file that could not be moved.", float64(t.Failing))
	r.Gauge("pfs_cluster_tier_waiting_files", "Files that are due, and have yet to be moved.", float64(t.WaitingFiles))
	r.Gauge("pfs_cluster_tier_waiting_bytes", "Bytes that one copy of those takes.", float64(t.WaitingBytes))
	r.Counter("pfs_cluster_tier_moved_files_total", "Files that rules have moved.", t.MovedFiles)
	r.Counter("pfs_cluster_tier_moved_bytes_total", "Bytes that one copy of those took.", uint64(t.MovedBytes))
}
