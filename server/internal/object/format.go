package object

import (
	"errors"
	"syscall"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
)

// followFormat raises the folder to the format of a map, before anything is done by that map.
func followFormat(c Config, m *wire.ClusterMap) error {
	err := c.Folder.RaiseFormat(m.GetFormat())
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		// Only a server that runs gets the deletes that free its disk. Until the next
		// map, it is the metadata server alone that keeps older programs off this folder.
		c.Log.Warn("the disk is too full to store the cluster's format", zap.Error(err))
		return nil
	}
	return err
}
