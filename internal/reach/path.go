// Package reach keeps a way open to an I/O server that the network hides from this machine alone.
//
// Calls go straight to the server until they fail or fall silent. New connections are then tried,
// first directly and then through other servers, which relay them. If only a relay works, calls go
// that way until a direct connection works again. The cluster map plays no part in this, so a
// machine with a bad network changes nothing for any other.
//
// A change of way breaks the calls that are on the old one. Such a call may still arrive, like
// any whose connection broke, and its caller has to fence it in the same way.
package reach

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// Config describes a path.
type Config struct {
	Server rpc.Endpoint
	// Relays returns the servers to try as relays, in sets from the most wanted to the least. It may be nil.
	Relays func() [][]rpc.Endpoint
	// Log may be nil.
	Log *zap.Logger
}

// A Path is the connections to one I/O server at one address. It is safe for concurrent use.
// It has a goroutine only while it has calls, or has no direct way.
type Path struct {
	config Config
	way    atomic.Pointer[way]
	// watching is set while the goroutine runs, and suspect asks it for a search.
	watching, suspect atomic.Bool

	open    context.Context // ends at Close
	close   context.CancelFunc
	watcher sync.WaitGroup

	// mu guards what follows. It also orders Close with each start of the goroutine and each change of way.
	mu sync.Mutex
	// outage is nil while the last search has found the direct way open.
	outage *outage
	// searching is when the search that is under way began, or zero.
	searching time.Time
	// answersThen is the count of the way's answers when the last search began.
	answersThen uint64
}

// A way is the direct connections, or those through one relay.
type way struct {
	pool  *rpc.Pool
	relay *rpc.Endpoint // nil for the direct way
	// waiting counts the calls under way, and answers those that the server has answered.
	waiting atomic.Int32
	answers atomic.Uint64
}

// An outage is a time in which no search has found the direct way open.
type outage struct {
	began, checked time.Time
	// lost is set if the last search has found no relay either, and confirmed if
	// the metadata server has tried and failed as one.
	lost, confirmed bool
}

// New returns a path that connects on demand.
func New(c Config) *Path {
	if c.Log == nil {
		c.Log = zap.NewNop()
	}
	p := &Path{config: c}
	p.open, p.close = context.WithCancel(context.Background())
	p.way.Store(&way{pool: rpc.NewPool(c.Server)})
	return p
}

// Close closes the connections. Calls in flight and later ones fail with [rpc.ErrClosed].
func (p *Path) Close() {
	p.mu.Lock()
	p.close()
	p.mu.Unlock()
	p.way.Load().pool.Close()
	p.watcher.Wait()
}

// Call makes one attempt at a request, on the connections that are best at the moment.
// It fails with [rpc.ErrClosed] if they are given up meanwhile.
func (p *Path) Call(send func(*rpc.Pool) error) error {
	w, err := p.use(send)
	if _, refusal := errors.AsType[*wire.Error](err); err == nil || refusal && !errors.Is(err, rpc.ErrClosed) && !unreached(err) {
		w.answers.Add(1)
	}
	return err
}

// Connect makes sure of a connection. One that is idle will do, so that is no sign of life.
func (p *Path) Connect(ctx context.Context) error {
	_, err := p.use(func(pool *rpc.Pool) error {
		_, _, err := pool.Connect(ctx)
		return err
	})
	return err
}

func (p *Path) use(send func(*rpc.Pool) error) (*way, error) {
	w := p.way.Load()
	w.waiting.Add(1)
	defer w.waiting.Add(-1)
	p.startWatching()
	err := send(w.pool)
	if err != nil && unreached(err) {
		p.Check()
	}
	return w, err
}

// unreached reports whether a call's connection failed, or led to somebody else.
func unreached(err error) bool {
	if wire.CodeOf(err) == wire.CodeRefused {
		return !wire.Unsupported(err)
	}
	return rpc.Temporary(err) && wire.CodeOf(err) != wire.CodeUnavailable
}

// Check has the ways to the server tried soon, in the background.
func (p *Path) Check() {
	p.suspect.Store(true)
	p.startWatching()
}

func (p *Path) startWatching() {
	if p.watching.Load() || p.watching.Swap(true) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() == nil {
		p.watcher.Go(p.watch)
	}
}

// Stalled reports whether calls are likely to wait for long: none is being answered,
// and a search has found no way, or is taking long to.
func (p *Path) Stalled() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	slow := !p.searching.IsZero() && time.Since(p.searching) > 2*headStart
	return (slow || p.outage != nil && p.outage.lost) && p.silent()
}

// Lost reports whether the last search has found no way at all.
func (p *Path) Lost() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.outage != nil && p.outage.lost && p.silent()
}

// silent reports whether no call has been answered since the last search began. It needs p.mu.
func (p *Path) silent() bool { return p.way.Load().answers.Load() == p.answersThen }

// Report describes the outage of the direct way for the metadata server. It is nil if there is none.
func (p *Path) Report() *wire.Unreachable {
	p.mu.Lock()
	defer p.mu.Unlock()
	o := p.outage
	if o == nil || o.lost && !p.silent() {
		return nil
	}
	return &wire.Unreachable{
		Server: p.config.Server.Want.Server, Relayed: !o.lost, Confirmed: o.confirmed,
		Began: int64(time.Since(o.began)), Checked: int64(time.Since(o.checked)),
	}
}
