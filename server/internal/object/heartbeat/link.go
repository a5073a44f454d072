// Package heartbeat is an I/O server's link to the metadata server: its registration, and the
// heartbeats whose replies bring new maps, the lease and pending operations. The protocol calls a
// heartbeat a [wire.Beat].
package heartbeat

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/history"
	"github.com/pfs/pfs/server/internal/object/mapfile"
)

// Config is what a link needs to register a data folder.
type Config struct {
	Folder *folder.Folder
	// Emptied says that the folder has lost all of its objects.
	Emptied bool
	// Space describes the disk.
	Space func() (*wire.Disk, error)
	// Views gets each map and lease.
	Views *clusterview.Tracker
	Log   *zap.Logger

	// Meta is the metadata server's address.
	Meta string
	Key  auth.Key
	Dial rpc.Dialer
	// Advertise is the address that clients dial. If it is empty, it follows from ListenAddr.
	Advertise  string
	ListenAddr net.Addr
	Domain     string
	Host       string
	// Pool is empty if none was named.
	Pool layout.Pool
	// Replace is the id of the lost server whose place an empty folder takes.
	Replace uint32
}

// Objects is what a link needs to know of the store.
type Objects interface {
	history.Objects
	// Restarts changes whenever unsynced writes may have been lost.
	Restarts() uint64
	// Stalled returns for how long the disk has made no progress.
	Stalled() time.Duration
}

// Hooks connect the heartbeats to the rest of a running server.
type Hooks struct {
	// Describe adds the server's counters and news to a heartbeat.
	Describe func(*wire.BeatRequest)
	// Apply carries out pending operations, and returns those that are done.
	Apply func(context.Context, []*wire.PendingOp) []*wire.PendingOp
	// RequireTLS is told after each registration whether the cluster encrypts.
	RequireTLS func(bool)
	// Fail stops the server, and must end the context of Run.
	Fail func(error)
}

// A Link goes through Introduce, Ready, Run and Close, in that order. It stores each map
// before it acts on it, and takes no pending operation from a metadata server that has not
// accepted its registration.
//
// It has no lock. Only Meta, Now, Health, ReportProgress, ReportDisk and MakeRoom may be called beside Run.
type Link struct {
	config Config
	// instance tells this process from others with the same folder.
	instance uint64
	maps     *mapfile.File
	history  *history.History

	// These are set once, by Ready and Run.
	id      uint32
	meta    *rpc.Pool
	objects Objects
	hooks   Hooks

	// These belong to whichever of Introduce, Ready and Run is under way.
	epoch   uint64 // the highest metadata epoch seen
	lease   time.Duration
	encrypt bool
	started bool // it has registered as ready
	workers sync.WaitGroup

	// These are safe for concurrent use.
	diskWatch diskWatch
	pacer     pacer
	skew      atomic.Int64  // how far the metadata server's clock is ahead, in nanoseconds
	contact   logonce.Spell // with the metadata server
	unstored  logonce.Spell // of the history
}

// Introduce waits until the metadata server has accepted the folder, or ctx ends. It comes before
// the store is opened, so that a folder that is refused stays as it was.
func Introduce(ctx context.Context, c Config) (_ *Link, err error) {
	label := c.Folder.Label()
	if label.Server != 0 && c.Replace != 0 && c.Replace != label.Server {
		return nil, fmt.Errorf("the data folder is I/O server %d's: only an empty one can replace server %d", label.Server, c.Replace)
	}
	l := &Link{config: c, instance: rand.Uint64() | 1, epoch: label.Epoch}
	if l.maps, err = mapfile.Load(c.Folder.Disk(), c.Log); err != nil {
		return nil, err
	}
	if l.history, err = history.Load(c.Folder.Disk(), l.epoch); err != nil {
		return nil, fmt.Errorf("data folder %s: %w", c.Folder.Path(), err)
	}
	if c.Emptied {
		c.Log.Error("the data folder has lost all of its objects: they are copied from other servers, or else give EIO", zap.String("dir", c.Folder.Path()))
		l.history.Forget()
	}
	l.meta = l.dialMeta("")
	if err := l.persist(ctx, l.meta); err != nil {
		_ = l.Close(false) // the refusal is what matters
		return nil, err
	}
	return l, nil
}

// Ready registers the server as able to serve, and installs the first map.
func (l *Link) Ready(ctx context.Context, objects Objects) error {
	l.objects, l.diskWatch.stalled = objects, objects.Stalled
	if err := l.persist(ctx, l.meta); err != nil {
		return err
	}
	label := l.config.Folder.Label()
	l.meta.Close()
	l.id, l.meta = label.Server, l.dialMeta(label.Cluster)
	return nil
}

// Meta returns the connections to the metadata server, which stay the link's to close.
func (l *Link) Meta() *rpc.Pool { return l.meta }

// Encrypted reports whether the cluster requires TLS, as Ready has found.
func (l *Link) Encrypted() bool { return l.encrypt }

// Run sends heartbeats and keeps the folder's history until ctx ends.
func (l *Link) Run(ctx context.Context, hooks Hooks) {
	l.hooks = hooks
	l.workers.Go(func() { l.history.Keep(ctx, l.objects, l.noteUnstored) })
	l.workers.Go(func() { l.diskWatch.log(ctx, l.config.Log) })
	l.sendHeartbeats(ctx)
	l.workers.Wait()
}

// Close releases the link. synced says that the store has been closed with every object durable.
func (l *Link) Close(synced bool) error {
	l.meta.Close()
	if synced {
		l.noteUnstored(l.history.Stop())
	}
	return l.history.Close()
}

// Now returns the metadata server's time in nanoseconds, so that capabilities don't depend
// on the machines' clocks agreeing.
func (l *Link) Now() int64 { return time.Now().UnixNano() + l.skew.Load() }

func (l *Link) setClock(now int64) { l.skew.Store(now - time.Now().UnixNano()) }

// Health returns why no heartbeats are getting through, or nil.
func (l *Link) Health() error {
	if err := l.diskWatch.err(); err != nil {
		return fmt.Errorf("I/O server %d: %w", l.id, err)
	}
	if err := l.contact.Err(); err != nil {
		return fmt.Errorf("I/O server %d is out of touch with the metadata server: %w", l.id, err)
	}
	return nil
}
