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

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta/backups"
	"github.com/pfs/pfs/server/internal/meta/cluster"
	"github.com/pfs/pfs/server/internal/meta/damage"
	"github.com/pfs/pfs/server/internal/meta/jobs"
	"github.com/pfs/pfs/server/internal/meta/owners"
	"github.com/pfs/pfs/server/internal/meta/pending"
	"github.com/pfs/pfs/server/internal/meta/rebuild"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/revocation"
	"github.com/pfs/pfs/server/internal/meta/shipping"
	"github.com/pfs/pfs/server/internal/meta/store"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const (
	defaultSessionTimeout = 10 * time.Second
	defaultHealAfter      = 10 * time.Minute
)

// Config describes a metadata server.
type Config struct {
	Folder *folder.Folder
	Key    auth.Key
	Log    *zap.Logger
	// RootUID and RootGID own the root folder of a new namespace.
	RootUID, RootGID uint32
	// SessionTimeout is how long a silent session lives. Zero means 10 s.
	SessionTimeout time.Duration
	// HealAfter is how long an I/O server may be away before its copies are made
	// anew on others. Zero means 10 minutes.
	HealAfter time.Duration
	// Memory sets the lease budget, which all namespaces share. Zero means the default budget.
	Memory int64
	// Encrypt makes the I/O servers require TLS.
	Encrypt bool
	// Dial is nil on a real network.
	Dial rpc.Dialer
	// GroupsPerHome is zero outside the simulator.
	GroupsPerHome int
}

// A Server is a running metadata server. Its fields are set once, as it starts.
type Server struct {
	config  Config
	store   store.Store
	db      txn.Keyspace
	super   *txn.Cell[*records.Super]
	commits meter.Meter
	reads   atomic.Uint64
	jobs    *jobs.Runner

	cluster  *cluster.Cluster
	pending  *pending.Queue
	upgrader *cluster.Upgrader
	revoked  *revocation.List
	objects  *objects.Client

	namespaces []*servedNamespace

	owners     *owners.Index
	damage     *damage.Tracker
	rebuilder  *rebuild.Rebuilder
	backups    *backups.Source
	shipper    *shipping.Shipper
	supervisor supervisor
	// snapshotsChanged is the version of the map when a snapshot last came or went. The DB's lock guards it.
	snapshotsChanged uint64
	// The DB's lock guards poolSearches too.
	poolSearches map[layout.Pool]poolSearch

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Start opens the metadata in the folder, making it if the folder is new, and serves it on l.
func Start(c Config, l net.Listener) (*Server, error) {
	db, err := store.OpenLocal(c.Folder, c.Log)
	if err != nil {
		return nil, err
	}
	s, err := startOn(db, c, l)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// startOn serves one namespace on each listener, all over the same I/O servers.
func startOn(db store.Store, c Config, listeners ...net.Listener) (*Server, error) {
	c.SessionTimeout, c.HealAfter = cmp.Or(c.SessionTimeout, defaultSessionTimeout), cmp.Or(c.HealAfter, defaultHealAfter)
	logged, recorder, err := withLog(db, c.Folder)
	if err != nil {
		return nil, err
	}
	s := &Server{config: c, store: db}
	s.db = txn.New(timed{logged, &s.commits, &s.reads}).Keyspace("")
	s.jobs = jobs.NewRunner(s.db.Flush)
	if err := s.load(len(listeners)); err != nil {
		if s.objects != nil {
			s.objects.Close()
		}
		return nil, err
	}
	s.shipper = shipping.Start(s.backups, recorder, c.Log)
	for _, ns := range s.namespaces {
		s.route(ns)
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.startBackground(ctx)
	for i, l := range listeners {
		s.workers.Go(func() {
			if err := s.namespaces[i].rpc.Serve(l); err != nil && ctx.Err() == nil {
				_ = s.db.Fail(err)
			}
		})
	}
	return s, nil
}

// withLog returns the store to commit to. If that is the embedded one, it also records the metadata log.
func withLog(db store.Store, f *folder.Folder) (store.Store, *shipping.Recorder, error) {
	if f.Label().Kind == folder.Standby {
		return db, nil, nil
	}
	recorder, err := shipping.NewRecorder(db, backups.SurvivesRestore)
	return recorder, recorder, err
}

// Failed yields the error that keeps the server from going on. Close it then.
func (s *Server) Failed() <-chan error { return s.db.Failed() }

// Close stops the server. Its sessions live on, for the next one to take up.
func (s *Server) Close() error {
	sharing, cancel := context.WithTimeout(context.Background(), tick)
	s.cluster.ShareSequence(sharing)
	cancel()
	s.stop()
	for _, ns := range s.namespaces {
		ns.rpc.Close()
	}
	s.workers.Wait()
	for _, ns := range s.namespaces {
		ns.converter.Close()
	}
	s.jobs.Wait()
	s.objects.Close()
	_ = s.db.Run(context.Background(), s.cluster.Gate.NoteStop) // without it, the stop counts as a crash
	// A health check that is still under way must find nothing to commit.
	_ = s.db.Flush() // no one was told of these writes
	s.shipper.Close()
	return s.store.Close()
}
