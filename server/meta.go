package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/machine"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta"
	"github.com/pfs/pfs/server/internal/meta/backups"
)

// A shorter session would end at a pause that is usual on a busy machine.
const minSessionTimeout = 2 * time.Second

// MetaConfig describes a metadata server.
type MetaConfig struct {
	// Dir holds the namespace. A new or empty folder starts a new cluster.
	// With Store it holds only the name of the cluster that it has served.
	Dir string
	// Store, if not empty, is the URL of a PostgreSQL database that holds the
	// namespace, such as postgres://pfs@db1,db2/pfs, or the same in libpq's keywords.
	// Of the servers that share it one is active, and the others stand by. The password
	// comes from the file that PGPASSFILE names, from ~/.pgpass or from PGPASSWORD,
	// and never from Store.
	Store string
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
	// Memory is how many bytes of memory the server has. The leases of all clients, and so
	// the files that they cache, are kept to a quarter of it. Zero allows about a million.
	Memory int64
	// Encrypt makes file data travel over TLS, as metadata always does.
	Encrypt bool
	// Restore names a backup of the metadata, to start from, or an I/O server's data
	// folder, whose newest backup is taken. The log beside an I/O server's backup is
	// replayed. Dir must then be new or empty, and so must Store's database.
	Restore string
	// Log may be nil.
	Log *zap.Logger
}

// StartMeta starts a metadata server, which serves until it is closed. One with a
// Store begins by standing by, and serves whenever no other does. If ctx ends first,
// a restore is given up. After that ctx has no effect.
func StartMeta(ctx context.Context, c MetaConfig) (*Server, error) {
	if c.SessionTimeout != 0 && c.SessionTimeout < minSessionTimeout {
		return nil, fmt.Errorf("a session timeout of %v is too short; use at least %v", c.SessionTimeout, minSessionTimeout)
	}
	if c.HealAfter < 0 {
		return nil, fmt.Errorf("the time to heal after, %v, is negative", c.HealAfter)
	}
	if c.Memory < 0 {
		return nil, fmt.Errorf("the server's memory, %d bytes, is negative", c.Memory)
	}
	key, err := auth.LoadCluster(c.KeyFile)
	if err != nil {
		return nil, err
	}
	kind, start := folder.Meta, c.startAlone
	if c.Store != "" {
		kind, start = folder.Standby, c.standBy
	}
	at, err := claim(ctx, c.Listen, settings.MetaPort, c.Dir, kind)
	if err != nil {
		return nil, err
	}
	d, err := start(ctx, meta.Config{
		Folder: at.folder, Dial: at.dial, Key: key, Log: cmp.Or(c.Log, zap.NewNop()), RootUID: c.RootUID, RootGID: c.RootGID,
		SessionTimeout: c.SessionTimeout, HealAfter: c.HealAfter, Memory: c.Memory, Encrypt: c.Encrypt, GroupsPerHome: machine.GroupsPerHome(ctx),
	}, at.listener)
	if err != nil {
		return nil, errors.Join(err, at.abandon())
	}
	return at.runBy(d), nil
}

func (c MetaConfig) startAlone(ctx context.Context, config meta.Config, l net.Listener) (daemon, error) {
	if err := c.restore(ctx, config.Log, func(from *backup.Image) error { return backups.Restore(config.Folder, from, config.Log) }); err != nil {
		return nil, err
	}
	return meta.Start(config, l)
}

func (c MetaConfig) standBy(ctx context.Context, config meta.Config, l net.Listener) (daemon, error) {
	db, err := meta.OpenDatabase(ctx, c.Store, config)
	if err != nil {
		return nil, err
	}
	if err := c.restore(ctx, config.Log, func(from *backup.Image) error { return backups.RestoreDatabase(ctx, db, config.Folder, from) }); err != nil {
		db.Close()
		return nil, err
	}
	return meta.StandBy(db, config, l), nil
}

// restore gives load the backup with its log, if one is named.
func (c MetaConfig) restore(ctx context.Context, log *zap.Logger, load func(*backup.Image) error) error {
	if c.Restore == "" {
		return nil
	}
	from, err := backup.Open(ctx, c.Restore, true)
	if err == nil {
		defer from.Close()
		err = load(from.Image)
	}
	if err != nil {
		return fmt.Errorf("cannot restore %s: %w", c.Restore, err)
	}
	log = log.With(zap.String("backup", from.Path))
	last, dated := from.Time()
	upTo := zap.String("up_to", last.Format(backup.TimeLayout))
	switch {
	case from.Torn() > 0:
		log.Warn("restored a backup and its log, without the log's incomplete end", upTo, zap.Int64("bytes_left_out", from.Torn()))
	case from.Replayed():
		log.Info("restored a backup and its log", upTo)
	case dated:
		log.Warn("restored a backup whose log is not beside it, so later changes are lost", upTo)
	default:
		log.Info("restored a backup, which has no log")
	}
	return nil
}
