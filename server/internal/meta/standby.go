package meta

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/server/internal/meta/store"
	"github.com/pfs/pfs/server/internal/meta/store/postgres"
)

// OpenDatabase returns the PostgreSQL database at a URL. It fails if the database
// refuses this server, and not if it is only away.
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

// RestoreDatabase is [Restore] for a new folder and an empty database.
func RestoreDatabase(ctx context.Context, db *postgres.Database, c Config, from *backup.Image) error {
	errUsed := errors.New("the database has a namespace already: restore into an empty one, before any other server starts on it")
	if empty, err := db.Empty(ctx); err != nil || !empty {
		return cmp.Or(err, errUsed)
	}
	return restoreInto(c.Folder, from, func() (store.Store, error) {
		patience, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		term, err := db.Take(patience)
		if err != nil {
			return nil, cmp.Or(context.Cause(ctx), errors.New("the database does not commit, or another server is using it"))
		}
		return term, nil
	})
}

// A Standby is one of the metadata servers that share a database. For each term
// that it gets, it runs a Server, which starts as after a restart.
type Standby struct {
	config  Config
	db      *postgres.Database
	door    *door
	active  atomic.Pointer[Server]
	stop    context.CancelFunc
	workers sync.WaitGroup
	failed  chan error
}

// StandBy serves on l whenever it has the term. It takes over db and l.
func StandBy(db *postgres.Database, c Config, l net.Listener) *Standby {
	ctx, stop := context.WithCancel(context.Background())
	s := &Standby{config: c, db: db, door: &door{listener: l}, stop: stop, failed: make(chan error, 1)}
	s.workers.Go(s.door.keep)
	s.workers.Go(func() {
		for ctx.Err() == nil {
			if err := s.takeTurn(ctx); err != nil {
				s.failed <- err
				return
			}
		}
	})
	return s
}

// takeTurn waits for a term, and serves until it ends. It returns only errors
// that another term would meet again.
func (s *Standby) takeTurn(ctx context.Context) error {
	addr := zap.Stringer("addr", s.door.listener.Addr())
	s.config.Log.Info("standing by", addr)
	term, err := s.db.Take(ctx)
	if err != nil {
		return nil // ctx has ended
	}
	cause := checkWhole(term)
	if cause == nil {
		cause = s.serve(ctx, term, addr)
	}
	lost := term.Held()
	if err := term.Close(); err != nil || ctx.Err() != nil {
		return err
	}
	if _, running := errors.AsType[failure](cause); lost == nil && !running {
		return cause
	}
	s.config.Log.Warn("no longer the active metadata server", zap.Error(cause))
	// Another server may do better.
	_ = sleep(ctx, nil, 2*s.db.Glance())
	return nil
}

// A failure is what stopped a server that had started.
type failure struct{ error }

// serve leaves the term open, and nothing else of the server behind.
func (s *Standby) serve(ctx context.Context, term *postgres.Term, addr zap.Field) error {
	hall := newHall(s.door.listener.Addr(), term.Held)
	server, err := startOn(lent{term}, s.config, hall)
	if err != nil {
		return err
	}
	s.door.hall.Store(hall)
	s.active.Store(server)
	s.config.Log.Info("serving", addr)
	select {
	case <-ctx.Done():
	case <-term.Done():
		err = term.Held()
	case err = <-server.Failed():
	}
	s.active.Store(nil)
	return failure{errors.Join(err, server.Close())}
}

// lent is a store that its user can't close.
type lent struct{ *postgres.Term }

func (lent) Close() error { return nil }

// checkWhole keeps a new namespace from being made among the records of another.
func checkWhole(db store.Store) error {
	if super, err := db.Get(superTable.key()); super != nil || err != nil {
		return err
	}
	var broken error
	err := db.Scan(firstKey, endKey, func(string, []byte) bool {
		broken = errors.New("the database holds part of a namespace, as after a restore that broke off: restore into an empty one")
		return false
	})
	return cmp.Or(err, broken)
}

// Failed yields the error that keeps the server from ever serving. Close it then.
func (s *Standby) Failed() <-chan error { return s.failed }

// Close stops the server. If it was active, another takes over at once.
func (s *Standby) Close() error {
	s.stop()
	s.door.listener.Close()
	s.workers.Wait()
	s.db.Close()
	return nil
}
