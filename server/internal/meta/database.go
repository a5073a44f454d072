package meta

import (
	"cmp"
	"context"
	"net"

	"github.com/pfs/pfs/server/internal/meta/failover"
	"github.com/pfs/pfs/server/internal/meta/store"
	"github.com/pfs/pfs/server/internal/meta/store/postgres"
)

// OpenDatabase returns the PostgreSQL database at a URL. It fails if the database refuses this
// server, and not if it is only away.
func OpenDatabase(ctx context.Context, url string, c Config) (*postgres.Database, error) {
	// A stall that the lease outlasts is too short to make anyone seem silent.
	db, err := postgres.Open(url, cmp.Or(c.SessionTimeout, defaultSessionTimeout)/2, c.Log)
	if err != nil {
		return nil, err
	}
	if _, err := db.Empty(ctx); postgres.Refused(err) {
		db.Close()
		return nil, err
	}
	return db, nil
}

// StandBy serves on l whenever it has the database's term. It takes over db and l.
func StandBy(db *postgres.Database, c Config, l net.Listener) *failover.Standby {
	return failover.StandBy(db, l, func(term store.Store, l net.Listener) (failover.Server, error) { return startOn(term, c, l) }, c.Log)
}
