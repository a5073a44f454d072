package meta

import (
	"context"
	"syscall"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
)

func (s *Server) drain(ctx context.Context, req *wire.DrainRequest) (*wire.Empty, error) {
	return &wire.Empty{}, s.run(ctx, 0, func(tx *txn) error {
		if err := s.cluster.Drain(req); err != nil {
			return err
		}
		tx.noteRole(req.Server)
		return nil
	})
}

func (s *Server) removeServer(ctx context.Context, req *wire.RemoveServerRequest) (*wire.Empty, error) {
	return &wire.Empty{}, s.run(ctx, 0, func(tx *txn) error {
		if err := tx.checkRestored(); err != nil && (!req.Lost || s.super.Behind != 0) {
			return err
		}
		if err := s.cluster.CheckRemoval(req, tx.now); err != nil {
			return err
		}
		if !req.Lost && s.contacts.of(req.Server).quarantined.GetObjects() > 0 {
			return wire.Errorf(syscall.EBUSY, "the quarantine of I/O server %d is not empty, and may have the last copies of some bytes: see pfs quarantine list", req.Server)
		}
		if s.super.Restoring {
			tx.giveUpOn(req.Server)
		} else {
			tx.retire(req.Server)
		}
		return nil
	})
}

// retire takes a server out of the cluster, with whatever only it has.
func (tx *txn) retire(server uint32) {
	tx.cluster.Remove(server, tx.now)
	tx.noteRole(server)
}

// noteRole stores a server's new role, and acts on it.
func (tx *txn) noteRole(server uint32) {
	tx.config.Log.Info("an I/O server has a new role", zap.Uint32("id", server), zap.Stringer("role", tx.cluster.Server(server).Role))
	tx.steer()
}

func (s *Server) maintenance(ctx context.Context, req *wire.MaintenanceRequest) (*wire.Empty, error) {
	return &wire.Empty{}, s.run(ctx, 0, func(tx *txn) error {
		s.cluster.SetMaintenance(req.On)
		tx.saveCluster()
		return nil
	})
}
