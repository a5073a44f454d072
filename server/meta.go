package server

import (
	"cmp"
	"errors"
	"fmt"
	"os"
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
	// how long it can delay others. It is at least 2 s. Zero means 10 s. A silent
	// I/O server's copies take over after four fifths of it.
	SessionTimeout time.Duration
	// HealAfter is how long an I/O server may be away before what it holds is copied
	// anew to others. Zero means 10 minutes.
	HealAfter time.Duration
	// Restore names a backup of the metadata, to start from. Dir must then be new or empty.
	Restore string
	// Log may be nil.
	Log *zap.Logger
}

// StartMeta starts a metadata server, which serves until it is closed.
func StartMeta(c MetaConfig) (*Server, error) {
	if c.SessionTimeout != 0 && c.SessionTimeout < minSessionTimeout {
		return nil, fmt.Errorf("a session timeout of %v is too short; use at least %v", c.SessionTimeout, minSessionTimeout)
	}
	if c.HealAfter < 0 {
		return nil, fmt.Errorf("the time to heal after, %v, is negative", c.HealAfter)
	}
	key, err := auth.Load(c.KeyFile)
	if err != nil {
		return nil, err
	}
	at, err := claim(c.Listen, settings.MetaPort, c.Dir, folder.Meta)
	if err != nil {
		return nil, err
	}
	log := cmp.Or(c.Log, zap.NewNop())
	if c.Restore != "" {
		if err := restore(at.folder, c.Restore, log); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot restore %s: %w", c.Restore, err), at.abandon())
		}
	}
	d, err := meta.Start(meta.Config{
		Folder: at.folder, Key: key, Log: log, RootUID: c.RootUID, RootGID: c.RootGID,
		SessionTimeout: c.SessionTimeout, HealAfter: c.HealAfter,
	}, at.listener)
	if err != nil {
		return nil, errors.Join(err, at.abandon())
	}
	return at.runBy(d), nil
}

func restore(into *folder.Folder, path string, log *zap.Logger) error {
	backup, err := os.Open(path)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer backup.Close()
	return meta.Restore(into, backup, log)
}
