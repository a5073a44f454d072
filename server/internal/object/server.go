// Package object is the I/O server. It serves reads and writes of the objects in its data
// folder, to the sessions and for the groups that the metadata server names.
//
// This package only starts, connects and stops the parts. Each part imports only from the
// lines below its own:
//
//	handler                serves the requests about objects
//	recode                 copies files to and from parity, and rebuilds their objects
//	pending                carries out the deletes and truncations that the metadata server leaves
//	layers                 saves the blocks that snapshots hold, and reads them
//	peers                  sends a primary's requests to the other copies
//	heartbeat, replication keep in touch with the metadata server, and keep copies equal
//	sweeper, keeper        purge the quarantine, and keep the metadata's backups and log
//	charge                 has the writes of user keys charged to their quotas
//	clusterview            has the latest map, and fences outdated requests
//	rangelock, reserve     order the requests to an object, and keep the last of the disk free
//	history, mapfile       store how far the folder has got, and its last map
//	store, quarantine      keep the objects on the disk
//	diff, validate         compare digests, and check requests
//	format, span, pause    have the stored format, ranges of bytes, and a wait
package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/reach"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/object/charge"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/handler"
	"github.com/pfs/pfs/server/internal/object/heartbeat"
	"github.com/pfs/pfs/server/internal/object/keeper"
	"github.com/pfs/pfs/server/internal/object/layers"
	"github.com/pfs/pfs/server/internal/object/peers"
	"github.com/pfs/pfs/server/internal/object/pending"
	"github.com/pfs/pfs/server/internal/object/rangelock"
	"github.com/pfs/pfs/server/internal/object/recode"
	"github.com/pfs/pfs/server/internal/object/replication"
	"github.com/pfs/pfs/server/internal/object/reserve"
	"github.com/pfs/pfs/server/internal/object/store"
	"github.com/pfs/pfs/server/internal/object/store/volume"
	"github.com/pfs/pfs/server/internal/object/sweeper"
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
	// Domain is shared by servers that fail together, and Host by those of one machine in it.
	Domain, Host string
	// Pool is empty if none was named.
	Pool layout.Pool
	// Replace is the id of the lost server whose place an empty folder takes.
	Replace uint32
	// Dial is nil on a real network.
	Dial rpc.Dialer
	// Disk and Boot, if set, stand in for the folder's own disk and the machine's boot id.
	Disk disk.Disk
	Boot string
}

// Server is a running I/O server. Its fields don't change once it has started.
type Server struct {
	id          uint32
	rpc         *rpc.Server
	link        *heartbeat.Link
	views       *clusterview.Tracker
	store       *store.Store
	reserve     *reserve.Reserve
	replication *replication.Service
	recoder     *recode.Worker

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
	c.Disk, c.Boot = cmp.Or(c.Disk, c.Folder.Disk()), cmp.Or(c.Boot, c.Folder.Boot())
	s := &Server{reserve: reserve.New(c.Folder, c.Log), failed: make(chan error, 1)}
	s.views = clusterview.NewTracker(func(server uint32, addr string) *reach.Path { return s.pathTo(c, server, addr) })
	if err := s.register(ctx, c, l.Addr()); err != nil {
		l.Close()
		return nil, err
	}
	s.reserve.LogLimits()
	s.close = sync.OnceValue(s.shutDown)
	s.run(c, l, s.connect(c))
	return s, nil
}

// register opens the store, between the two registrations of a start.
func (s *Server) register(ctx context.Context, c Config, addr net.Addr) (err error) {
	s.link, err = heartbeat.Introduce(ctx, heartbeat.Config{
		Folder: c.Folder, Emptied: volume.Emptied(c.Disk), Space: s.reserve.Disk, Views: s.views, Log: c.Log,
		Meta: c.Meta, Key: c.Key, Dial: c.Dial, Advertise: c.Advertise, ListenAddr: addr, Domain: c.Domain, Host: c.Host, Pool: c.Pool, Replace: c.Replace,
	})
	if err != nil {
		return err
	}
	s.id = c.Folder.Label().Server
	if s.store, err = openStore(c, s.id); err != nil {
		return errors.Join(err, s.link.Close(false))
	}
	if err := s.link.Ready(ctx, s.store); err != nil {
		return errors.Join(err, s.store.Close(), s.link.Close(false))
	}
	return nil
}

func openStore(c Config, id uint32) (*store.Store, error) {
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return nil, err
	}
	s, err := store.Open(store.Config{
		Disk: c.Disk, Boot: c.Boot, Mount: c.Folder.Mount(),
		// An eighth of the descriptors: an embedded cluster has four I/O servers.
		MaxOpen: int(min(files.Cur/16, 4096)),
		Log:     c.Log.With(zap.Uint32("server", id)),
	})
	if err != nil {
		return nil, fmt.Errorf("data folder %s: %w", c.Folder.Path(), err)
	}
	return s, nil
}

// connect makes the parts that serve requests, and returns what the heartbeats need of them.
func (s *Server) connect(c Config) heartbeat.Hooks {
	cluster, locks := c.Folder.Label().Cluster, &rangelock.Table{}
	others := &peers.Client{Views: s.views, Meta: s.link.Meta(), Log: c.Log}
	s.replication = replication.New(replication.Config{Server: s.id, Store: s.store, Locks: locks, Meta: s.link.Meta(), View: others.View, Log: c.Log})
	others.Changed = s.replication.NoteChange

	s.rpc = rpc.NewServer(rpc.ServerConfig{Key: c.Key, Identity: rpc.Identity{Cluster: cluster, Server: s.id}, RequireTLS: s.link.Encrypted(), Log: c.Log})
	requests := &handler.Handler{
		Server: s.id, Key: c.Key, Now: s.link.Now, ReportProgress: s.link.ReportProgress, ReportDisk: s.link.ReportDisk, MakeRoom: s.link.MakeRoom, Log: c.Log,
		Views: s.views, Locks: locks, Store: s.store, Reserve: s.reserve, Peers: others, Repairs: s.replication,
		Quotas: charge.New(charge.Through(s.link.Meta())),
	}
	requests.Layers = layers.New(layers.Config{
		Cluster: cluster, Views: s.views, Locks: locks, Store: s.store, Peers: others, Repairs: s.replication, Meta: s.link.Meta(), Room: requests.Room,
	})
	requests.Route(s.rpc)
	s.recoder = recode.New(recode.Config{Views: s.views, Locks: locks, Store: s.store, Connect: func() *objects.Client {
		return objects.New(objects.Config{Dial: c.Dial, Key: c.Key, Cluster: cluster, Timeout: recode.Timeout, FetchMap: s.fetchMap})
	}})
	s.recoder.Route(s.rpc)
	rpc.HandleRelay(s.rpc, c.Dial, s.views.Locate)
	keeper.New(keeper.Config{
		Disk: c.Disk, Cluster: cluster, Log: c.Log, Epoch: func() uint64 { return c.Folder.Label().Epoch },
		Space: s.reserve.Disk, Take: s.reserve.Take,
	}).Route(s.rpc)

	runner := &pending.Runner{Views: s.views, Locks: locks, Peers: others, Own: s.replication.Own(), Repairs: s.replication, Log: c.Log}
	return heartbeat.Hooks{Describe: s.describe, Apply: runner.Apply, RequireTLS: s.rpc.RequireTLS, Fail: s.fail}
}

func (s *Server) fetchMap(ctx context.Context) (*wire.ClusterMap, error) {
	return rpc.Call(ctx, s.link.Meta(), wire.GetMap, &wire.Empty{})
}

// run starts the goroutines, which shutDown waits for.
func (s *Server) run(c Config, l net.Listener, hooks heartbeat.Hooks) {
	running, stop := context.WithCancel(context.Background())
	s.stop = stop
	sweep := &sweeper.Sweeper{Entries: s.store.Quarantine(), Log: c.Log, Connect: func() sweeper.Evidence {
		return sweeper.Connect(s.link.Meta(), objects.Config{Dial: c.Dial, Key: c.Key, Cluster: c.Folder.Label().Cluster})
	}}
	s.workers.Go(func() {
		if err := s.rpc.Serve(l); err != nil {
			s.fail(err)
		}
	})
	s.workers.Go(func() { s.link.Run(running, hooks) })
	s.workers.Go(func() { s.replication.Run(running) })
	s.workers.Go(func() { sweep.Run(running) })
	s.workers.Go(func() {
		select {
		case err := <-s.store.Failed():
			s.fail(err)
		case <-running.Done():
		}
	})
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
	s.recoder.Close()
	s.views.Close()
	err := s.store.Close()
	return errors.Join(err, s.link.Close(err == nil))
}
