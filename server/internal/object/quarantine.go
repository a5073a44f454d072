package object

import (
	"context"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/quarantine"
)

func routeQuarantine(s *Server) { quarantine.Route(s.rpc, s.store.Quarantine(), s.config.Log) }

func quarantineTotals(s *Server) *wire.Quarantined {
	count, bytes := s.store.Quarantine().Totals()
	return &wire.Quarantined{Objects: uint64(max(count, 0)), Bytes: uint64(max(bytes, 0))}
}

// sweepQuarantine purges what the quarantine no longer needs to keep, until ctx ends.
func sweepQuarantine(ctx context.Context, s *Server) {
	sweeper := &quarantine.Sweeper{Entries: s.store.Quarantine(), Log: s.config.Log, Connect: func() quarantine.Evidence {
		return quarantine.Connect(s.meta, objects.Config{Dial: s.config.Dial, Key: s.config.Key, Cluster: s.config.Folder.Label().Cluster})
	}}
	sweeper.Run(ctx)
}
