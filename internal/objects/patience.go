package objects

import (
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/rpc/lazyctx"
	"github.com/pfs/pfs/internal/wire"
)

type startKey struct{}

// WithStart marks now as the start of a program's call, unless ctx has one. A call may make several
// requests in turn, and must not wait the whole timeout in each for a server that is away.
func WithStart(ctx context.Context) context.Context {
	if ctx.Value(startKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, startKey{}, clock())
}

// LastChance is how long one more attempt may take when a call has used up that timeout.
func LastChance(timeout time.Duration) time.Duration { return min(timeout/4, time.Second) }

// patience has what makes requests give up before their own timeout.
type patience struct {
	// overdue has, as keys, the groups whose last request to end has timed out.
	overdue sync.Map

	mu      sync.Mutex
	changes map[*change]struct{} // that are under way
}

// A change is a request that writes.
type change struct {
	ino   uint64
	group uint32
	ctx   *lazyctx.Context
}

// A cutShort is why a request was ended early. The server may still act on it.
type cutShort struct{ error }

func (c cutShort) Unwrap() error { return c.error }

var (
	errOverdue   = cutShort{wire.Errorf(syscall.EIO, "gave up waiting: no answer in time")}
	errAbandoned = cutShort{wire.Errorf(syscall.EIO, "gave up waiting: it can't be reached from here, and another client needs the file")}
)

// limit returns the context of a request, which may end with a cutShort as its cause.
// The request ends by calling done.
func (c *Client) limit(ctx context.Context, ino uint64, group uint32, e effect) (_ context.Context, done func()) {
	done = func() {}
	if left, ok := c.timeLeft(ctx, group); ok {
		ctx, done = context.WithTimeoutCause(ctx, max(left, LastChance(c.timeout)), errOverdue)
	}
	if e == readOnly {
		return ctx, done
	}
	p, own := &c.patience, &change{ino, group, lazyctx.New(ctx, context.WithCancelCause)}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.changes[own] = struct{}{}
	stopTimer := done
	return own.ctx, func() {
		own.ctx.Cancel(nil)
		stopTimer()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.changes, own)
	}
}

// timeLeft returns what is left of the timeout of a program's call, if the group is known to be
// out of service, or the call has been put off. Otherwise the call may just be long, and each
// request has a timeout of its own.
func (c *Client) timeLeft(ctx context.Context, group uint32) (left time.Duration, ok bool) {
	start, ok := ctx.Value(startKey{}).(time.Duration)
	if !ok {
		return 0, false
	}
	if _, overdue := c.patience.overdue.Load(group); !overdue {
		if r, known := c.cluster.current.Load().groups[group]; known && r.stalled() {
			start = max(start, time.Duration(r.server.progress.Load()))
		} else if !PutOff(ctx) {
			return 0, false
		}
	}
	return c.timeout - (clock() - start), true
}

// whyCutShort returns the error of a request that limit has ended, or nil. It names the last failure if there was one.
func whyCutShort(ctx context.Context, s *server) error {
	cause, ok := errors.AsType[cutShort](context.Cause(ctx))
	if !ok {
		return nil
	}
	if last := s.contact.Err(); cause == errOverdue && last != nil {
		return wire.Errorf(syscall.EIO, "gave up waiting: %v", last)
	}
	return cause.error
}

// Stalled reports whether a request for a part of the file would have to wait for a server that is out of reach.
func (c *Client) Stalled(f File, start, end int64) bool {
	groups := c.cluster.current.Load().groups
	stalled := f.check() == nil && slices.ContainsFunc(f.objectsIn(start, end), func(index int) bool {
		r, known := groups[f.Inode.Groups[index]]
		return known && r.stalled()
	})
	if scheme := f.Inode.Scheme(); stalled && !scheme.IsZero() {
		stalled = len(slices.DeleteFunc(f.Inode.AllGroups(), func(id uint32) bool {
			r, known := groups[id]
			return known && !r.stalled()
		})) > scheme.Redundant
	}
	if stalled {
		c.cluster.suspectMap()
	}
	return stalled
}

// AbandonChanges fails the changes to a file that are waiting for those servers, as their timeout would.
func (c *Client) AbandonChanges(ino uint64, servers []uint32) {
	groups := c.cluster.current.Load().groups
	c.patience.mu.Lock()
	defer c.patience.mu.Unlock()
	for each := range c.patience.changes {
		if r, known := groups[each.group]; each.ino == ino && known && slices.Contains(servers, r.server.id) && r.stalled() {
			each.ctx.Cancel(errAbandoned)
		}
	}
}

// Unreachable lists the servers that this client has lately failed to reach directly.
func (c *Client) Unreachable() (list []*wire.Unreachable) {
	for _, l := range c.cluster.current.Load().links {
		if report := l.path.Report(); report != nil && len(list) < wire.MaxUnreachable {
			list = append(list, report)
		}
	}
	return list
}
