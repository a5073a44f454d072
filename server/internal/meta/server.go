// Package meta is the metadata server: the namespace, the sessions with their
// leases and locks, and the map of the I/O servers.
package meta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/locks"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/trouble"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/lease"
	"github.com/pfs/pfs/server/internal/meta/placement"
	"github.com/pfs/pfs/server/internal/meta/shipping"
	"github.com/pfs/pfs/server/internal/meta/store"
)

const (
	defaultSessionTimeout = 10 * time.Second
	defaultHealAfter      = 10 * time.Minute
	cacheBytes            = 96 << 20
	// defaultLeaseBudget is for all sessions together. A lease takes about 300 bytes,
	// and a restarted server must hear of each before it serves.
	defaultLeaseBudget = 1 << 20
	// tick is how often sessions are checked for expiry and orphans for deletion.
	tick = 200 * time.Millisecond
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
	// Encrypt makes the I/O servers require TLS.
	Encrypt bool
	// Dial is nil on a real network.
	Dial rpc.Dialer
	// GroupsPerHome is zero outside the simulator.
	GroupsPerHome int
}

// A Server is a running metadata server.
type Server struct {
	config  Config
	store   store.Store
	journal *journal.Journal
	rpc     *rpc.Server
	objects *objects.Client
	stop    context.CancelFunc
	workers sync.WaitGroup
	failed  chan error
	jobs    jobs
	vitals  *vitals
	shipper *shipping.Shipper
	owners  *owners
	damage  *damageStore
	// upgrader keeps the format of what is stored.
	upgrader *upgrader

	// mu orders all operations. It is never held over I/O: see txn.
	mu           sync.Mutex
	super        *Super
	stateBatch   journal.Batch // holds the last change to the sessions or the cluster
	cluster      *placement.Cluster
	contacts     contacts
	chores       choreIndex
	names        objectNames
	sequenced    journal.Batch // holds the last rise of the sequence that a change called for
	confirmed    bool          // by the I/O servers, since the start
	confirmation signal
	supervisedAt time.Time
	tallies      tallies
	sessions     map[uint64]*session
	revoked      revocations
	reclaiming   int           // stored sessions that have neither reclaimed nor expired
	reclaimed    chan struct{} // closed when there are none
	leases       *lease.Table
	leaseBudget  int
	leaseShare   int // of each session, or 0 while all fit in the budget
	ledger       ledger
	inline       inlineCount
	newNames     newNames
	locks        locks.Table
	lockWaits    map[uint64]map[*lease.Request]struct{} // by inode
	orphans      orphanQueue
	reports      map[uint32]report // by I/O server, after a restore
}

// Start opens the namespace in the folder, making it if the folder is new, and
// serves it on l.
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

func startOn(db store.Store, c Config, l net.Listener) (*Server, error) {
	c.SessionTimeout, c.HealAfter = cmp.Or(c.SessionTimeout, defaultSessionTimeout), cmp.Or(c.HealAfter, defaultHealAfter)
	logged, recorder, err := withLog(db, c.Folder)
	if err != nil {
		return nil, err
	}
	v := new(vitals)
	s := &Server{
		vitals:    v,
		config:    c,
		store:     db,
		journal:   journal.New(timed{logged, &v.commits}, cacheBytes),
		failed:    make(chan error, 1),
		contacts:  contacts{},
		chores:    choreIndex{},
		sessions:  map[uint64]*session{},
		reclaimed: make(chan struct{}),
		lockWaits: map[uint64]map[*lease.Request]struct{}{},
		orphans:   orphanQueue{due: map[uint64]time.Time{}},
		reports:   map[uint32]report{},

		leaseBudget:  defaultLeaseBudget,
		supervisedAt: time.Now(),
	}
	s.owners, s.damage = newOwners(s), newDamageStore(s)
	s.upgrader = newUpgrader(s)
	if err := s.recover(); err != nil {
		return nil, err
	}
	s.objects = objects.New(objects.Config{
		Dial:     c.Dial,
		Key:      c.Key,
		Cluster:  s.super.Cluster,
		Timeout:  maxWait,
		FetchMap: func(ctx context.Context) (*wire.ClusterMap, error) { return s.getMap(ctx, nil) },
	})
	s.rpc = rpc.NewServer(rpc.ServerConfig{Key: c.Key, Identity: rpc.Identity{Cluster: s.super.Cluster}, RequireTLS: true, Log: c.Log})
	s.route()
	s.shipper = shipping.Start(backups{s}, recorder, c.Log)

	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.every(ctx, s.supervise)
	s.every(ctx, s.watch)
	s.every(ctx, s.reapOrphans)
	s.every(ctx, s.countTrees)
	s.every(ctx, func(ctx context.Context) error { return s.inline.correct(ctx, s) })
	s.damage.start(ctx)
	s.workers.Go(func() { s.owners.borrowed.Build(ctx, s.owners.eachInode) })
	s.workers.Go(func() {
		if err := s.rpc.Serve(l); err != nil && ctx.Err() == nil {
			_ = s.fail(err)
		}
	})
	return s, nil
}

// every runs a job once a tick until the server stops.
func (s *Server) every(ctx context.Context, job func(context.Context) error) {
	s.workers.Go(func() {
		var failures trouble.Set[string]
		for sleep(ctx, nil, tick) == nil {
			if err := job(ctx); err != nil && ctx.Err() == nil && failures.Begin(trouble.Kind(err.Error())) {
				s.config.Log.Error("background work failed", zap.Error(err))
			}
		}
	})
}

// fail reports that the server can't go on, and returns the error for a caller,
// who should wait for the next server.
func (s *Server) fail(err error) error {
	err = fmt.Errorf("the metadata server failed: %w", err)
	select {
	case s.failed <- err:
	default:
	}
	return wire.Failf(wire.CodeUnavailable, "%v", err)
}

// Failed yields the error that keeps the server from going on. Close it then.
func (s *Server) Failed() <-chan error { return s.failed }

// Close stops the server. Its sessions live on, for the next one to take up.
func (s *Server) Close() error {
	s.shareSequence()
	s.stop()
	s.rpc.Close()
	s.workers.Wait()
	s.objects.Close()
	_ = s.run(context.Background(), 0, (*txn).noteStop) // without it, the stop counts as a crash
	// A health check that is still under way must find nothing to commit.
	_ = s.journal.Wait(s.journal.Newest()) // no one was told of these writes
	s.shipper.Close()
	return s.store.Close()
}
