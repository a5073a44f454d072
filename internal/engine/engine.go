package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/engine/atimes"
	"github.com/pfs/pfs/internal/engine/commits"
	"github.com/pfs/pfs/internal/engine/data"
	"github.com/pfs/pfs/internal/engine/delegate"
	"github.com/pfs/pfs/internal/engine/entries"
	"github.com/pfs/pfs/internal/engine/filelocks"
	"github.com/pfs/pfs/internal/engine/icache"
	"github.com/pfs/pfs/internal/engine/intents"
	"github.com/pfs/pfs/internal/engine/kernelsize"
	"github.com/pfs/pfs/internal/engine/layouts"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/names"
	"github.com/pfs/pfs/internal/engine/readahead"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/setid"
	"github.com/pfs/pfs/internal/engine/sweep"
	"github.com/pfs/pfs/internal/engine/topology"
	"github.com/pfs/pfs/internal/engine/writebehind"
	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/internal/wire"
)

// Defaults and limits of Config.
const (
	DefaultTimeout = time.Minute
	DefaultMemory  = 256 << 20
	MinMemory      = 16 << 20
)

// Config describes a client.
type Config struct {
	Meta string
	// Dial is nil on a real network.
	Dial rpc.Dialer
	Key  auth.Key
	// Timeout is how long a call waits for a server before it fails with EIO.
	Timeout time.Duration
	// Hard makes calls wait for as long as it takes. Timeout then bounds only Dial and Close.
	Hard bool
	// Memory bounds write-behind, read-ahead and cached metadata together.
	Memory int64
	// Tag names a client of which there is only ever one, so that it need not
	// wait for the session of a dead predecessor to expire.
	Tag string
	// Name is what pfs top calls the client. It defaults to the program's.
	Name string
	// Load is nil unless the client works for other processes. Each heartbeat then tells
	// pfs top what it returns, which may be nil.
	Load func() *wire.Load
	// Caller is whom calls are made for, unless their context says. It may be nil.
	Caller Caller
	// Ledger, unless it is nil, gets what a successor needs. See [Inherit].
	Ledger *ledger.Ledger
	// Log may be nil.
	Log *zap.Logger
}

// patience returns how long a call waits for a server.
func (c Config) patience() time.Duration {
	if c.Hard {
		// This is for ever, and yet far from overflowing in the sums that make deadlines.
		return 20 * 365 * 24 * time.Hour
	}
	return c.Timeout
}

// A Kernel is a cache above the engine, which must be cleared before a lease is given up.
type Kernel = leases.Kernel

// An Engine is one client of a cluster. It is safe for concurrent use. Its fields don't
// change after Dial: the state is in the parts, and mon's mutex guards it.
type Engine struct {
	Layouts  *layouts.Manager
	Walker   Walker
	Handover Handover

	config  Config
	hasUser bool // the key is a user key

	mon      *monitor.Monitor
	meta     *session.Client
	objects  *objects.Client
	nodes    *icache.Cache[*node]
	leases   *leases.Manager
	entries  *entries.Fetcher[*nameOwner]
	log      *intents.Log
	delegate *delegate.Delegate[*nameOwner]
	commits  *commits.Committer[*commitOwner]
	locks    *filelocks.Manager
	data     *data.Client
	sweeper  *sweep.Sweeper[*node]
	reads    *atimes.Reporter
	setID    setid.Judge
	sizes    *kernelsize.Watcher[*node]

	sizeLimit *topology.SizeLimit
	standing  standing

	metaMeter, dataMeter meter.Meter
}

// Dial opens a session. A server that can't be reached is an error at once.
func Dial(ctx context.Context, c Config) (*Engine, error) {
	e, err := connect(ctx, c, nil)
	if err != nil {
		return nil, err
	}
	e.keepLedger()
	e.start()
	return e, nil
}

// connect returns an engine that has a session, and does nothing yet. from may be nil.
func connect(ctx context.Context, c Config, from *session.Predecessor) (*Engine, error) {
	c.Timeout, c.Memory = cmp.Or(c.Timeout, DefaultTimeout), cmp.Or(c.Memory, DefaultMemory)
	c.Tag, c.Log = cmp.Or(c.Tag, rand.Text()), cmp.Or(c.Log, zap.NewNop())
	if c.Timeout < 0 {
		return nil, wire.Errorf(syscall.EINVAL, "the timeout must be positive")
	}
	if c.Memory < MinMemory {
		return nil, wire.Errorf(syscall.EINVAL, "the memory bound must be at least %d MiB", MinMemory>>20)
	}
	e := &Engine{
		config:  c,
		hasUser: c.Key.User() != nil,
		mon:     monitor.New(c.patience()),
		nodes:   icache.New[*node](c.Memory / 4),
	}
	e.log, e.Walker = intents.NewLog(e.mon, (*intentCache)(e), (*intentCache)(e)), Walker{e}
	e.Handover = Handover{e}
	changes := names.Changes{}
	e.delegate = delegate.New(e.mon, (*intentCache)(e), e.log, changes)
	e.entries = entries.NewFetcher(e.mon, (*intentCache)(e), e.log, changes)
	e.commits = commits.New(e.mon, (*commitClient)(e), e.log, e.delegate, c.Log)
	var err error
	e.meta, err = session.Dial(ctx, e.mon, session.Config{
		Addr: c.Meta, Dial: c.Dial, Key: c.Key, Timeout: c.Timeout, Tag: c.Tag, Name: c.Name, Log: c.Log,
		Meter: &e.metaMeter, Counters: func() *wire.Counters { return meter.Sum(&e.metaMeter, &e.dataMeter).Tally() },
		Holder: (*sessionHolder)(e), Changes: e.delegate, Load: c.Load, Predecessor: from,
		Unreachable: func() []*wire.Unreachable { return e.objects.Unreachable() },
	})
	if err != nil {
		e.mon.Stop()
		return nil, err
	}
	e.objects = objects.New(objects.Config{
		Dial: c.Dial, Key: c.Key, Cluster: e.meta.Cluster(), Timeout: c.patience(),
		FetchMap: e.meta.FetchMap, FetchMapSince: e.meta.FetchMapSince, Meter: &e.dataMeter, Log: c.Log,
	})
	failures := new(logonce.Set[string])
	e.leases = leases.NewManager(e.mon, leases.Config{Server: e.meta, UserKey: e.hasUser, Log: c.Log, Failures: failures})
	e.locks = filelocks.NewManager(e.mon, e.meta)
	e.data = &data.Client{
		Monitor: e.mon, Server: (*dataServer)(e), Objects: e.objects, SendAll: e.sendAllBatches, Log: c.Log, Failures: failures,
		ReadAhead:   readahead.NewPool(e.mon, c.Memory/8*3),
		WriteBehind: writebehind.NewPool(e.mon, c.Memory/8*3),
	}
	e.Layouts = layouts.NewManager(e.mon, (*layoutClient)(e), topology.NewView(e.mon, (*mapServer)(e), e.objects))
	e.sizeLimit = topology.NewSizeLimit(e.mon, (*mapServer)(e))
	e.reads = atimes.NewReporter(e.mon, (*atimeServer)(e), (*atimeCache)(e))
	e.sizes = kernelsize.NewWatcher(e.mon, kernelsize.Config[*node]{
		Cache: e.nodes, Inode: func(n *node) kernelsize.Inode { return (*sweepOwner)(n) }, Use: e.node, Leases: e.leases, Server: e.meta,
	})
	e.sweeper = newSweeper(e)
	e.setID = setid.Judge{Monitor: e.mon, Default: c.Caller}
	return e, nil
}

func (e *Engine) start() {
	e.meta.Start()
	e.mon.Go(e.sweeper.Run)
}

// SetKernel puts a cache above the engine.
func (e *Engine) SetKernel(k Kernel) {
	e.mon.Lock()
	defer e.mon.Unlock()
	e.leases.SetKernel(k)
}

// KeyFile returns the path of the client's key, if it came from a file.
func (e *Engine) KeyFile() string { return e.config.Key.File() }
