package objects

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// suspectInterval spaces the fetches that failing requests ask for, or the
	// clients of a server that is down would swamp the metadata server.
	suspectInterval = 250 * time.Millisecond
	// staleInterval does the same where a server has said that the map is old.
	staleInterval = 20 * time.Millisecond
	// silence is how long requests may wait on a server before the map is fetched again.
	// A machine that has died resets no connection.
	silence = time.Second
)

// cluster keeps the cluster map. Only a request that needs a newer version waits
// for a fetch, so data flows while the metadata server is down.
type cluster struct {
	config  Config
	current atomic.Pointer[routes] // changed only by the running fetch

	ctx    context.Context // ends at close
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	closed sync.Once

	mu      sync.Mutex
	running *fetch
	started time.Time // of the latest fetch
}

type fetch struct {
	done chan struct{}
	err  error // set before done is closed
}

func newCluster(config Config) *cluster {
	c := &cluster{config: config}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.current.Store(&routes{})
	c.tasks.Go(c.watch)
	return c
}

func (c *cluster) close() {
	c.mu.Lock()
	c.cancel() // under mu, so that no fetch starts after the wait
	c.mu.Unlock()
	c.tasks.Wait()
	c.closed.Do(func() { c.current.Load().retire(&routes{}) })
}

// routes returns those of a map of at least that version.
func (c *cluster) routes(ctx context.Context, version uint64) (*routes, error) {
	if r := c.current.Load(); r.reaches(version) {
		return r, nil
	}
	deadline := time.Now().Add(c.config.Timeout)
	expired := time.NewTimer(c.config.Timeout)
	defer expired.Stop()
	err := rpc.Retry(ctx, deadline, func() error {
		f := c.refresh(0)
		if f == nil {
			return rpc.ErrClosed
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-expired.C:
			return errNoMap
		case <-f.done:
		}
		if c.current.Load().reaches(version) {
			return nil
		}
		if f.err != nil {
			return f.err
		}
		return wire.Failf(wire.CodeUnavailable, "the metadata server has no cluster map of version %d", version)
	})
	return c.current.Load(), err
}

var errNoMap = wire.Failf(wire.CodeUnavailable, "the metadata server has not sent the cluster map")

// suspectMap is called when the map may be stale. It has it fetched again in the
// background, unless it just was.
func (c *cluster) suspectMap() { c.refresh(suspectInterval) }

// refresh returns the running fetch. If there is none it starts one, unless the
// latest is younger than age or the client is closed.
func (c *cluster) refresh(age time.Duration) *fetch {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running != nil || time.Since(c.started) < age || c.ctx.Err() != nil {
		return c.running
	}
	f := &fetch{done: make(chan struct{})}
	c.running, c.started = f, time.Now()
	c.tasks.Go(func() {
		f.err = c.load()
		c.mu.Lock()
		c.running = nil
		c.mu.Unlock()
		close(f.done)
	})
	return f
}

func (c *cluster) load() error {
	ctx, cancel := context.WithTimeout(c.ctx, c.config.Timeout)
	defer cancel()
	old := c.current.Load()
	m, err := c.fetchMap(ctx, old)
	if err != nil {
		if ctx.Err() != nil {
			return errNoMap // a caller that joined late has time left
		}
		return err
	}
	switch {
	case old.reaches(m.Version):
	case old.links != nil && len(m.Servers) == 0 && len(m.Groups) == 0:
		c.current.Store(&routes{version: m.Version, links: old.links, groups: old.groups})
	default:
		next := old.next(m, c.connect)
		c.current.Store(next)
		old.retire(next)
	}
	return nil
}

// fetchMap spares the metadata server the whole map where it can. Every session
// that ends raises the version, and changes nothing that a client needs.
func (c *cluster) fetchMap(ctx context.Context, known *routes) (*wire.ClusterMap, error) {
	if c.config.FetchMapSince != nil && known.links != nil {
		// The first release refuses the method.
		if m, err := c.config.FetchMapSince(ctx, known.version); wire.CodeOf(err) != wire.CodeRefused {
			return m, err
		}
	}
	return c.config.FetchMap(ctx)
}

// watch keeps fetching the map while a server is silent.
func (c *cluster) watch() {
	tick := time.NewTicker(silence)
	defer tick.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-tick.C:
		}
		for _, l := range c.current.Load().links {
			if l.server.silent(silence) {
				c.suspectMap()
			}
		}
	}
}
