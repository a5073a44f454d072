package session

import (
	"context"
	"fmt"
	"math"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// callTimeout is above the longest time that the server holds a call.
	callTimeout = 20 * time.Second
	// pollTimeout leaves a session time to find a new connection before it expires.
	pollTimeout = 3 * time.Second
)

// A Holder keeps what a session holds. It is called with the mutex.
type Holder interface {
	// Recall gives up a lease that the server wants back. It runs in the background,
	// and may wait.
	Recall(*Session, *wire.Recall)
	// Read takes the access times of inodes that other clients have read. It must not wait.
	Read([]*wire.AccessTime)
	// Reclaim lists what is held, for a server that has restarted.
	Reclaim() ([]*wire.Held, []*wire.Lock, []*wire.LockWait)
	// Lost drops all that was held, since the session has ended.
	Lost()
	// Opened is called with the id of each session that succeeds no other.
	Opened(id uint64)
	// Restored is called between two sessions if the metadata was restored from a backup.
	Restored()
}

// A Tracker follows the changes whose outcome is not yet known. It is called with the mutex.
type Tracker interface {
	Begin(request proto.Message)
	End(request proto.Message)
	// AwaitEarlier returns once the changes that must come before a request are durable. It may
	// let go of the mutex. A zero deadline means none.
	AwaitEarlier(ctx context.Context, deadline time.Time) error
}

// Config says how to reach the metadata server, and whom to tell what.
type Config struct {
	Addr string
	// Dial is nil on a real network.
	Dial rpc.Dialer
	Key  auth.Key
	// Timeout bounds one attempt. How long a call goes on trying is up to the monitor.
	Timeout time.Duration
	// Tag identifies the client to the server, and Name to people.
	Tag, Name string
	Log       *zap.Logger
	// Meter counts the requests to this server. Counters returns those of all servers,
	// which each heartbeat reports in the message that the protocol calls a tally.
	Meter    *meter.Meter
	Counters func() *wire.Counters
	// Load is nil unless the client works for other processes. It is called without the mutex.
	Load func() *wire.Load
	// Unreachable, if not nil, returns the I/O servers that each heartbeat reports as out of reach.
	Unreachable func() []*wire.Unreachable

	// Predecessor is nil unless the client carries on from another.
	Predecessor *Predecessor

	Holder  Holder
	Changes Tracker
}

// A Client has one session after another with the metadata server.
//
// There is at most one session at a time, and all earlier ones have ended. Nothing that
// is cached may be used before Await has returned the session.
type Client struct {
	// These never change after Dial, or have locks of their own.
	mon      *monitor.Monitor
	config   Config
	cluster  string
	channels [channelCount]channel
	polls    *rpc.Pool
	contact  logonce.Spell

	// The monitor's mutex guards the rest.
	current   *Session       // nil between sessions
	renewed   monitor.Signal // fires when the session has become valid
	lastID    uint64         // of the latest session, even if that has ended
	base      uint64
	evictions uint64
	closed    bool
}

// Dial opens a session, and fails at once if the server can't be reached. The caller
// must not hold the mutex.
func Dial(ctx context.Context, mon *monitor.Monitor, config Config) (*Client, error) {
	c := &Client{mon: mon, config: config, base: math.MaxUint64}
	endpoint := rpc.Endpoint{Addr: config.Addr, Dial: config.Dial, Key: config.Key, TLS: true, Timeout: min(config.Timeout, pollTimeout)}.Together()
	if strings.Contains(config.Addr, ",") {
		// A standby may be about to take over.
		endpoint.Timeout = min(config.Timeout, callTimeout)
	}
	if p := config.Predecessor; p != nil {
		endpoint.Want.Cluster, c.lastID = p.Cluster, p.Session
	}
	first := rpc.NewPool(endpoint)
	defer first.Close()
	var err error
	if c.cluster, err = c.open(ctx, first, config.Predecessor); err != nil {
		return nil, err
	}
	endpoint.Want.Cluster, endpoint.Meter = c.cluster, config.Meter
	c.connect(endpoint)
	return c, nil
}

// Start begins the heartbeat. From then on the Holder may be called.
func (c *Client) Start() { c.mon.Go(c.keepAlive) }

// Cluster returns the cluster's identity. It needs no mutex.
func (c *Client) Cluster() string { return c.cluster }

// Current returns the session, which may have run out, or nil between sessions.
func (c *Client) Current() *Session { return c.current }

// Base returns the seq up to which grants are void. It rises with each session and
// each restart of the server. Between sessions it is above all seqs.
func (c *Client) Base() uint64 { return c.base }

// Evictions returns how many sessions have been lost.
func (c *Client) Evictions() uint64 { return c.evictions }

// ValidFor returns how long the session is sure to last.
func (c *Client) ValidFor() time.Duration {
	if c.current == nil {
		return 0
	}
	return max(0, time.Until(c.current.validUntil))
}

// Await returns the session once it is known to be valid.
func (c *Client) Await(ctx context.Context) (*Session, error) {
	var deadline time.Time
	for {
		if c.closed {
			return nil, rpc.ErrClosed
		}
		if s := c.current; s != nil && time.Now().Before(s.validUntil) {
			return s, nil
		}
		// All waits share one deadline, since each renewal may come too late to be of use.
		if deadline.IsZero() {
			deadline = c.mon.Deadline()
		}
		if err := c.mon.WaitFor(ctx, &c.renewed, time.Until(deadline)); err != nil {
			if ctx.Err() == nil && !c.closed {
				err = wire.Errorf(syscall.EIO, "gave up waiting for the metadata server at %s", c.config.Addr)
			}
			return nil, err
		}
	}
}

// AwaitRenewal waits for the next heartbeat that succeeds, but no longer than d.
func (c *Client) AwaitRenewal(d time.Duration) { _ = c.mon.WaitFor(c.mon.Life(), &c.renewed, d) }

// Lose ends a session, unless it has ended already, and has the Holder drop all that
// it held. The heartbeat then opens the next one.
func (c *Client) Lose(s *Session) {
	if c.current != s || c.closed {
		return
	}
	s.End()
	c.config.Log.Warn("the metadata server ended this client's session", zap.Uint64("session", s.ID))
	c.evictions++
	c.current, c.base = nil, math.MaxUint64
	c.config.Holder.Lost()
}

// Health returns why calls would have to wait for the server, if they would. It takes
// the mutex itself.
func (c *Client) Health() error {
	if err := c.contact.Err(); err != nil {
		return fmt.Errorf("lost contact with the metadata server: %w", err)
	}
	c.mon.Lock()
	defer c.mon.Unlock()
	if c.current == nil || time.Now().After(c.current.validUntil) {
		return fmt.Errorf("no session with the metadata server at %s", c.config.Addr)
	}
	return nil
}

// Shutdown makes all calls fail from now on. It returns the session for Close, or nil.
func (c *Client) Shutdown() *Session {
	c.closed = true
	c.renewed.Fire()
	return c.current
}

// Close ends the last session at the server, and closes the connections. It follows
// Shutdown, and the caller must not hold the mutex.
func (c *Client) Close(last *Session) {
	if last != nil {
		// If this fails the session expires by itself.
		ctx, cancel := context.WithTimeout(context.Background(), pollTimeout)
		defer cancel()
		_, _ = rpc.Call(ctx, c.channels[Priority].pool, wire.CloseSession, &wire.Caller{Session: last.ID})
	}
	for i := range c.channels {
		c.channels[i].pool.Close()
	}
	c.polls.Close()
}
