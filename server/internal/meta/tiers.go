package meta

import (
	"context"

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
		own, err := s.statusForDf(ctx, []layout.Pool{p.Pool()})
		if err != nil {
			return nil, err
		}
		space := own.Space()
		rooms[p.Pool()] = tiering.Room{Total: space.Total, Available: space.Available}
	}
	return rooms, nil
}
