package meta

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/wire"
)

// rebalance starts to move groups from the fullest servers to the emptiest.
func (s *Server) rebalance(ctx context.Context, _ *wire.Empty) (*wire.RebalanceReply, error) {
	m, err := s.getMap(ctx, nil)
	if err == nil {
		err = s.run(ctx, 0, func(tx *txn) error { return s.cluster.CheckCalm(tx.now) })
	}
	if err != nil {
		return nil, err
	}
	sizes := make([]int64, len(m.Groups))
	measures, measuring := errgroup.WithContext(ctx)
	measures.SetLimit(16)
	for i, g := range m.Groups {
		measures.Go(func() (err error) {
			sizes[i], err = s.objects.Measure(measuring, m.Version, g.Id)
			return err
		})
	}
	if err := measures.Wait(); err != nil {
		return nil, err
	}
	bytes := map[uint32]int64{}
	for i, g := range m.Groups {
		bytes[g.Id] = sizes[i]
	}
	var reply *wire.RebalanceReply
	err = s.run(ctx, 0, func(tx *txn) (err error) {
		defer tx.saveCluster()
		reply, err = s.cluster.Rebalance(bytes, tx.now)
		return err
	})
	return reply, err
}
