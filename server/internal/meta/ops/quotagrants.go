package ops

import (
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/quota"
)

// allowGrowth renews a writer's quota grant.
func (s *Service) allowGrowth(tx *files.Tx, req *wire.AllowRequest) (*wire.View, error) {
	n, err := tx.Inodes.Get(req.Ino)
	if err != nil {
		return nil, err
	}
	if req.Bytes > 2*wire.MaxFileSize {
		return nil, syscall.EFBIG
	}
	view := &wire.View{}
	s.Quotas.Enforcer.AddGrant(tx.Inodes, view, n)
	if err := s.Quotas.Enforcer.CheckGrowth(tx.Tx, n, req.Bytes); err != nil || !s.Views.Metered(tx) || !n.IsRegular() {
		return view, err
	}
	if err := s.Quotas.Meter.CheckSetAside(tx.Tx, n, req.Bytes); err != nil {
		return nil, err
	}
	s.Quotas.Meter.SetAside(tx.Tx, view, n, quota.Holder{Lease: tx.Call.Lease(n.Ino), Written: tx.Call.Written(n.Ino), Asked: max(req.Bytes, 0)})
	return view, nil
}
