package server

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta"
)

// A shorter session would end at a pause that is usual on a busy machine.
const minSessionTimeout = 2 * time.Second

// MetaConfig describes a metadata server.
type MetaConfig struct {
	// Dir holds the namespace. A new or empty folder starts a new cluster.
	Dir string
	// Listen is host:port. No host means every interface, no port means 3334,
	// and port 0 means a free one.
	Listen string
	// KeyFile holds the cluster key.
	KeyFile string
	// RootUID and RootGID own the root folder of a new cluster.
	RootUID, RootGID uint32
	// SessionTimeout is how long a silent client keeps its leases and locks, and so
	// how long it can delay others. It is at least 2 s. Zero means 10 s.
	SessionTimeout time.Duration
	// Log may be nil.
	Log *zap.Logger
}

// StartMeta starts a metadata server, which serves until it is closed.
func StartMeta(c MetaConfig) (*Server, error) {
	if c.SessionTimeout != 0 && c.SessionTimeout < minSessionTimeout {
		return nil, fmt.Errorf("a session timeout of %v is too short; use at least %v", c.SessionTimeout, minSessionTimeout)
	}
	key, err := auth.Load(c.KeyFile)
	if err != nil {
		return nil, err
	}
	at, err := claim(c.Listen, settings.MetaPort, c.Dir, folder.Meta)
	if err != nil {
		return nil, err
	}
	d, err := meta.Start(meta.Config{
		Folder: at.folder, Key: key, Log: cmp.Or(c.Log, zap.NewNop()), RootUID: c.RootUID, RootGID: c.RootGID,
		SessionTimeout: c.SessionTimeout,
	}, at.listener)
	if err != nil {
		return nil, errors.Join(err, at.abandon())
	}
	return at.runBy(d), nil
}
