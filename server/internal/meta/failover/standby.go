// Package failover lets several metadata servers share a PostgreSQL database. One of them holds
// the term and serves, and the others stand by to take it over.
package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/telemetry/metrics"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/store"
	"github.com/pfs/pfs/server/internal/meta/store/postgres"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A Server is the metadata server of one term.
type Server interface {
	Failed() <-chan error
	Health() error
	Report(metrics.Report)
	Close() error
}

// Start starts a server on a store, as after a restart.
type Start func(store.Store, net.Listener) (Server, error)

// A Standby runs a server for each term that it gets. It is safe for concurrent use.
type Standby struct {
	db       *postgres.Database
	start    Start
	log      *zap.Logger
	listener *standbyListener
	active   atomic.Pointer[Server]
	stop     context.CancelFunc
	workers  sync.WaitGroup
	failed   chan error
}

// StandBy serves on l whenever it has the term. It takes over db and l.
func StandBy(db *postgres.Database, l net.Listener, start Start, log *zap.Logger) *Standby {
	ctx, stop := context.WithCancel(context.Background())
	s := &Standby{db: db, start: start, log: log, listener: &standbyListener{listener: l}, stop: stop, failed: make(chan error, 1)}
	s.workers.Go(s.listener.serve)
	s.workers.Go(func() {
		for ctx.Err() == nil {
			if err := s.runTerm(ctx); err != nil {
				s.failed <- err
				return
			}
		}
	})
	return s
}

// runTerm waits for a term, and serves until it ends. It returns only errors that another term
// would meet again.
func (s *Standby) runTerm(ctx context.Context) error {
	addr := zap.Stringer("addr", s.listener.listener.Addr())
	s.log.Info("standing by", addr)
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
	_, running := errors.AsType[failure](cause)
	if passing := errors.Is(cause, store.ErrScanFailed) || rpc.Temporary(cause); lost == nil && !running && !passing {
		return cause
	}
	s.log.Warn("no longer the active metadata server", zap.Error(cause))
	// Another server may do better.
	_ = txn.Sleep(ctx, nil, 2*s.db.PollInterval())
	return nil
}

// A failure is what stopped a server that had started.
type failure struct{ error }

// serve leaves the term open, and nothing else of the server behind.
func (s *Standby) serve(ctx context.Context, term *postgres.Term, addr zap.Field) error {
	l := newTermListener(s.listener.listener.Addr(), term.Held)
	server, err := s.start(keptOpen{term}, l)
	if err != nil {
		return err
	}
	s.listener.term.Store(l)
	s.active.Store(&server)
	s.log.Info("serving", addr)
	select {
	case <-ctx.Done():
	case <-term.Done():
		err = term.Held()
	case err = <-server.Failed():
	}
	s.active.Store(nil)
	return failure{errors.Join(err, server.Close())}
}

// keptOpen is a store that its user can't close.
type keptOpen struct{ *postgres.Term }

func (keptOpen) Close() error { return nil }

// checkWhole keeps a new namespace from being made among the records of another.
func checkWhole(db store.Store) error {
	if super, err := db.Get(tables.Super.Key()); super != nil || err != nil {
		return err
	}
	var broken error
	err := db.Scan(tables.First, tables.End, func(string, []byte) bool {
		broken = errors.New("the database holds part of a namespace, as after a restore that broke off: restore into an empty one")
		return false
	})
	return cmp.Or(err, broken)
}

// Health is the active server's. For one that stands by, it says whether it could take over.
func (s *Standby) Health() error {
	if active := s.active.Load(); active != nil {
		return (*active).Health()
	}
	if err := s.db.Trouble(); err != nil {
		return fmt.Errorf("waiting for the database: %w", err)
	}
	return nil
}

// Report gives the metrics of the active server, or says that this one stands by.
func (s *Standby) Report(r metrics.Report) {
	if active := s.active.Load(); active != nil {
		(*active).Report(r)
	} else {
		ReportActive(r, false)
	}
}

// ReportActive gives the one metric that every metadata server has.
func ReportActive(r metrics.Report, active bool) {
	r.Flag("pfs_meta_active", "1 if this metadata server serves, and 0 if it stands by.", active)
}

// Failed yields the error that keeps the server from ever serving. Close it then.
func (s *Standby) Failed() <-chan error { return s.failed }

// Close stops the server. If it was active, another takes over at once.
func (s *Standby) Close() error {
	s.stop()
	s.listener.listener.Close()
	s.workers.Wait()
	s.db.Close()
	return nil
}
