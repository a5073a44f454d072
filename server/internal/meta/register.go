package meta

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/placement"
)

func (s *Server) register(ctx context.Context, req *wire.RegisterRequest) (reply *wire.RegisterReply, err error) {
	outdated := false
	err = s.run(ctx, 0, func(tx *txn) error {
		tx.hearReport(req)
		if err := tx.checkRestored(); err != nil {
			return err
		}
		if req.Cluster != "" && req.Cluster != s.super.Cluster {
			return refuse("the data folder belongs to another cluster: check --dir and --meta")
		}
		if err := s.upgrader.admit(req); err != nil {
			return err
		}
		if req.Epoch > s.super.Epoch {
			return tx.fallBehind(req.Server.GetId())
		}
		admitted, err := s.cluster.Register(req, tx.now)
		tx.saveCluster()
		if behind, ok := errors.AsType[*placement.BehindError](err); ok {
			return tx.fallBehind(behind.Server)
		} else if err != nil {
			return err
		}
		tx.confirm()
		c := s.contacts.of(admitted.Server)
		c.version, c.format, c.sequence, outdated = req.Version, req.Format, 0, admitted.Outdated
		reply = &wire.RegisterReply{
			Cluster: s.super.Cluster, Id: admitted.Server, Epoch: s.super.Epoch,
			Map: s.clusterMap(), Sessions: s.liveSessions(), Lease: int64(s.cluster.Lease()),
			Encrypt: s.config.Encrypt, Now: tx.now.UnixNano(), Progress: admitted.Progress, Sequence: s.super.Sequence,
		}
		return nil
	})
	switch {
	case err != nil:
	case outdated:
		s.config.Log.Warn("an I/O server's folder has gone back in time, so its copies count as outdated", zap.Uint32("id", reply.Id), zap.String("addr", req.Server.Addr))
	case req.Ready:
		s.config.Log.Info("an I/O server registered", zap.Uint32("id", reply.Id), zap.String("addr", req.Server.Addr))
	}
	return reply, err
}

func refuse(format string, args ...any) error { return wire.Failf(wire.CodeRefused, format, args...) }
