// Package object is the I/O server. It serves reads and writes of the objects in
// its data folder, to the sessions and for the groups that the metadata server
// names. Package store keeps the objects, and describes their stored format.
package object

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/disk"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/trouble"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/object/history"
	"github.com/pfs/pfs/server/internal/object/replication"
	"github.com/pfs/pfs/server/internal/object/store"
	"github.com/pfs/pfs/server/internal/object/turns"
)

// Config describes an I/O server.
type Config struct {
	// Folder stays the caller's to close, after the server.
	Folder *folder.Folder
	Key    auth.Key
	// Log may be nil.
	Log *zap.Logger
	// Meta is the metadata server's address.
	Meta string
	// Advertise is the host:port that clients dial. It defaults to the listener's
	// if that names a host, and else to the one from which Meta is reached.
	Advertise string
	// Domain is shared by servers that fail together.
	Domain string
	// Replace is the id of the lost server whose place an empty folder takes.
	Replace uint32
	// Dial is nil on a real network.
	Dial rpc.Dialer
	// Disk and Boot, if set, stand in for the folder's own disk and the machine's boot id.
	Disk disk.Disk
	Boot string
}

// Server is a running I/O server.
type Server struct {
	config      Config
	listenAddr  net.Addr
	id          uint32
	meta        *rpc.Pool
	rpc         *rpc.Server
	store       *store.Store
	own         local
	gate        *gate
	turns       turns.Table
	history     *history.History
	instance    uint64 // tells this process from others with the same folder
	replication *replication.Service
	diskWatch   diskWatch
	// skew is how far the metadata server's clock is ahead, in nanoseconds.
	skew atomic.Int64

	contact  trouble.Spell // with the metadata server
	unsaved  trouble.Spell // of the cluster map
	unstored trouble.Spell // of the history
	// These failures are by inode and by server.
	choreFailures trouble.Set[uint64]
	missing       trouble.Set[uint32]

	// Only registration and the heartbeat use these.
	epoch        uint64 // the highest metadata epoch seen
	known        *wire.ClusterMap
	knownChecked bool // it is stored with a checksum
	lease        time.Duration
	encrypt      bool
	started      bool // it has registered as ready

	stop    context.CancelFunc
	workers sync.WaitGroup
	failed  chan error
	close   func() error
}

// Start waits for the metadata server until ctx ends, and returns once the
// server is registered and serving. It takes over l, even if it fails.
func Start(ctx context.Context, c Config, l net.Listener) (*Server, error) {
	if c.Log == nil {
		c.Log = zap.NewNop()
	}
	s := &Server{config: c, listenAddr: l.Addr(), gate: newGate(), instance: rand.Uint64() | 1, epoch: c.Folder.Label().Epoch, failed: make(chan error, 1)}
	s.own.reserve = &reserve{folder: c.Folder, log: c.Log}
	if err := s.join(ctx); err != nil {
		l.Close()
		return nil, err
	}

	label := c.Folder.Label()
	s.id = label.Server
	s.meta = s.dialMeta(label.Cluster)
	s.rpc = rpc.NewServer(rpc.ServerConfig{Key: c.Key, Identity: rpc.Identity{Cluster: label.Cluster, Server: s.id}, RequireTLS: s.encrypt, Log: c.Log})
	s.replication = replication.New(replication.Config{
		Server: s.id, Store: s.store, Turns: &s.turns, Meta: s.meta, Log: c.Log,
		View: func() *replication.View { return &s.gate.current().duties.View },
	})
	s.route()
	s.close = sync.OnceValue(s.shutDown)

	running, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.workers.Go(func() {
		if err := s.rpc.Serve(l); err != nil {
			s.fail(err)
		}
	})
	s.workers.Go(func() { s.beat(running) })
	s.workers.Go(func() { s.history.Keep(running, s.store, s.noteUnstored) })
	s.workers.Go(func() { s.replication.Run(running) })
	s.workers.Go(func() { s.diskWatch.log(running, c.Log) })
	s.workers.Go(func() { sweepQuarantine(running, s) })
	s.workers.Go(func() {
		select {
		case err := <-s.store.Failed():
			s.fail(err)
		case <-running.Done():
		}
	})
	return s, nil
}

func (s *Server) openStore() (err error) {
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	s.store, err = store.Open(store.Config{
		Disk:  cmp.Or(s.config.Disk, s.config.Folder.Disk()),
		Boot:  cmp.Or(s.config.Boot, s.config.Folder.Boot()),
		Mount: s.config.Folder.Mount(),
		// An eighth of the descriptors: an embedded cluster has four I/O servers.
		MaxOpen: int(min(files.Cur/16, 4096)),
		Log:     s.config.Log.With(zap.Uint32("server", s.config.Folder.Label().Server)),
	})
	if err != nil {
		return fmt.Errorf("data folder %s: %w", s.config.Folder.Path(), err)
	}
	s.own.Store, s.own.Busy, s.diskWatch.stalled = s.store, s.turns.Busy, s.store.Stalled
	return nil
}

// Failed delivers the error that stopped the server. The caller must still Close it.
func (s *Server) Failed() <-chan error { return s.failed }

// fail ends the heartbeats too, so that the server is counted as down.
func (s *Server) fail(err error) {
	s.stop()
	select {
	case s.failed <- fmt.Errorf("I/O server %d: %w", s.id, err):
	default:
	}
}

// Close tells the metadata server, stops serving, and syncs what was written.
func (s *Server) Close() error { return s.close() }

func (s *Server) shutDown() error {
	s.stop()
	s.rpc.Close()
	s.workers.Wait()
	s.meta.Close()
	s.gate.install(&view{replaced: make(chan struct{})}, nil)
	return s.endHistory(s.store.Close())
}
