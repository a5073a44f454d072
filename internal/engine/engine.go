// Package engine is the client at inode level, written once for the mount and
// the Go API: a session, its leases, the caches that they allow, read-ahead and
// write-behind.
//
// One mutex guards all state. Exported methods take it. Unexported ones expect
// it, and those that can wait let go of it meanwhile, so what was true before
// such a call must be checked again after it.
package engine

import (
	"cmp"
	"container/list"
	"context"
	"crypto/rand"
	"math"
	"strings"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/locks"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/rpc"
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
	// Memory bounds write-behind, read-ahead and cached metadata together.
	Memory int64
	// Tag names a client of which there is only ever one, so that it need not
	// wait for the session of a dead predecessor to expire.
	Tag string
	// Name is what pfs top calls the client. It defaults to the program's.
	Name string
	// Log may be nil.
	Log *zap.Logger
}

// An Engine is one client of a cluster. It is safe for concurrent use.
type Engine struct {
	config  Config
	hasUser bool // the key is a user key
	objects *objects.Client
	// Calls that can wait for other clients must not use up the connections that
	// those clients need to be answered on.
	calls, answers, lockWaits *lane
	polls                     *rpc.Pool
	vitals                    vitals

	life    context.Context // of background work
	stop    context.CancelFunc
	workers sync.WaitGroup
	// handed gives work to one of the resting goroutines.
	handed  chan func()
	resting int

	mu      sync.Mutex
	kernel  Kernel
	closing bool // only the kernel's pages may still be read and written
	closed  bool
	session *session // nil between sessions
	renewed signal   // fires when the session has become valid
	// lastSession is the id of the latest session, even if that has ended.
	lastSession uint64
	// Grants are void up to base, which rises with each session and restart, and
	// for inodes that are not in nodes up to floor.
	base, floor uint64
	locks       locks.Table
	changing    changing
	evictions   uint64

	nodes  map[uint64]*node
	recent list.List          // of *node, the last used first
	active map[*node]struct{} // those that the sweeper has to look at
	sweep  chan struct{}      // asks for a sweep now

	cached, dirty, ahead budget
	room                 signal // fires when dirty bytes are freed
}

// A budget counts bytes against a limit.
type budget struct{ used, limit int64 }

func (b *budget) fits(n int64) bool { return b.used == 0 || b.used+n <= b.limit }

// Dial opens a session. A server that can't be reached is an error at once.
func Dial(ctx context.Context, c Config) (*Engine, error) {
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
		kernel:  noKernel{},
		base:    math.MaxUint64,
		nodes:   map[uint64]*node{},
		active:  map[*node]struct{}{},
		handed:  make(chan func()),
		sweep:   make(chan struct{}, 1),
		cached:  budget{limit: c.Memory / 4},
		dirty:   budget{limit: c.Memory / 8 * 3},
		ahead:   budget{limit: c.Memory / 8 * 3},

		changing: changing{},
	}
	endpoint := rpc.Endpoint{Addr: c.Meta, Dial: c.Dial, Key: c.Key, TLS: true, Timeout: min(c.Timeout, pollTimeout)}.Together()
	if strings.Contains(c.Meta, ",") {
		// A standby may be about to take over.
		endpoint.Timeout = min(c.Timeout, callTimeout)
	}
	first := rpc.NewPool(endpoint)
	defer first.Close()
	cluster, err := e.openSession(ctx, first)
	if err != nil {
		return nil, err
	}
	endpoint.Want.Cluster, endpoint.Meter = cluster, &e.vitals.meta
	e.connect(endpoint)
	e.objects = objects.New(objects.Config{Dial: c.Dial, Key: c.Key, Cluster: cluster, Timeout: c.Timeout, FetchMap: e.fetchMap, FetchMapSince: e.fetchMapSince, Meter: &e.vitals.data, Log: c.Log})
	e.life, e.stop = context.WithCancel(context.Background())
	e.workers.Go(e.keepSession)
	e.workers.Go(e.keepSweeping)
	return e, nil
}

func (e *Engine) fetchMap(ctx context.Context) (*wire.ClusterMap, error) {
	return rpc.Call(ctx, e.answers.pool, wire.GetMap, &wire.Empty{})
}

func (e *Engine) fetchMapSince(ctx context.Context, known uint64) (*wire.ClusterMap, error) {
	return rpc.Call(ctx, e.answers.pool, wire.GetMapSince, &wire.MapRequest{Known: known})
}

// Status describes the cluster.
func (e *Engine) Status(ctx context.Context) (*wire.StatusReply, error) {
	status, _, err := send(ctx, e.calls, wire.Status, &wire.Empty{}, time.Now().Add(e.config.Timeout))
	return status, err
}

// KeyFile returns the path of the client's key, if it came from a file.
func (e *Engine) KeyFile() string { return e.config.Key.File() }

// Messages returns the number of requests sent so far to the metadata server,
// heartbeats and releases aside, and to the I/O servers.
func (e *Engine) Messages() (meta, data uint64) {
	return e.calls.sent.Load() + e.answers.sent.Load() + e.lockWaits.sent.Load(), e.objects.Messages()
}
