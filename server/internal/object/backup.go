package object

import (
	"cmp"

	"github.com/pfs/pfs/server/internal/object/keeper"
)

func newKeeper(s *Server) *keeper.Keeper {
	f := s.config.Folder
	return keeper.New(keeper.Config{
		Disk: cmp.Or(s.config.Disk, f.Disk()), Cluster: f.Label().Cluster, Log: s.config.Log,
		Epoch: func() uint64 { return f.Label().Epoch },
		Space: s.own.reserve.disk, Take: s.own.reserve.take,
	})
}
