// Package charge holds the writes of user keys to their quotas. Before such a write takes more
// disk, the metadata server charges its file for it, or refuses. It also grants some more for the
// object's next writes, so that only few of them have to ask.
//
// Nothing here is stored, and no grant is given back: the metadata server measures an object
// when its last grant has run out.
package charge

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/iolock"
)

const (
	// askTimeout bounds how long a write keeps its range lock for want of the metadata server.
	askTimeout = 3 * time.Second
	// minSweep is the number of grants from which those that have run out are looked for.
	minSweep = 256
)

// An Ask sends a request to the metadata server.
type Ask func(context.Context, *wire.ChargeRequest) (*wire.ChargeReply, error)

// Through returns the Ask that uses a pool.
func Through(meta *rpc.Pool) Ask {
	return func(ctx context.Context, req *wire.ChargeRequest) (*wire.ChargeReply, error) {
		return rpc.Call(ctx, meta, wire.Charge, req)
	}
}

// A Gate has the grants of one I/O server. It is safe for concurrent use.
type Gate struct {
	meta Ask

	// mu guards the table and the fields of its grants. It is never held while anything waits.
	mu      sync.Mutex
	grants  map[key]*grant
	sweepAt int
}

type key struct {
	name  uint64
	index uint32
}

type grant struct {
	// changing is shared by the changes that the grant covers. One that asks has it alone, so
	// that the usage which it reports includes all those before it.
	changing iolock.RWMutex

	users      int
	left       int64
	generation uint64
	until      time.Time
}

// New returns a gate that asks that metadata server.
func New(meta Ask) *Gate { return &Gate{meta: meta, grants: map[key]*grant{}, sweepAt: minSweep} }

// A Change is a metered request that has its range lock.
type Change struct {
	Access *wire.Access
	Object *wire.Object
	// Measure returns the disk that the object takes, and how much the change would add.
	Measure func() (used, need int64, err error)
	// Do makes the change.
	Do func() error
}

// Write makes a change that frees no disk, unless its quota refuses it with EDQUOT. One that
// adds none is made without a word to the metadata server.
func (g *Gate) Write(ctx context.Context, c Change) error {
	_, need, err := c.Measure()
	if err != nil {
		return err
	}
	if need == 0 {
		return c.Do()
	}
	held := g.acquire(c.Object)
	defer g.release(held)
	held.changing.RLock()
	if g.spend(held, c.Object, need) {
		defer held.changing.RUnlock()
		return c.Do()
	}
	held.changing.RUnlock()

	held.changing.Lock()
	defer held.changing.Unlock()
	if err := g.pay(ctx, held, c); err != nil {
		return err
	}
	return c.Do()
}

// Reshape is Write for a change that may free disk. The file is charged for just what is left
// by the time that it returns.
func (g *Gate) Reshape(ctx context.Context, c Change) error {
	held := g.acquire(c.Object)
	defer g.release(held)
	held.changing.Lock()
	defer held.changing.Unlock()
	if err := g.pay(ctx, held, c); err != nil {
		return err
	}
	failure := c.Do()
	used, _, err := c.Measure()
	if err == nil {
		err = g.ask(ctx, held, c, &wire.ChargeRequest{Used: used, Freed: true})
	}
	return cmp.Or(failure, err)
}

// Await returns once the changes to an object that have been admitted so far are done.
func (g *Gate) Await(o *wire.Object) {
	g.mu.Lock()
	held := g.grants[key{o.GetIno(), o.GetIndex()}]
	g.mu.Unlock()
	if held != nil {
		held.changing.Lock()
		defer held.changing.Unlock()
	}
}

// pay needs the object alone. An earlier change may have got a grant that covers this one too.
func (g *Gate) pay(ctx context.Context, held *grant, c Change) error {
	used, need, err := c.Measure()
	if err != nil || need == 0 || g.spend(held, c.Object, need) {
		return err
	}
	return g.ask(ctx, held, c, &wire.ChargeRequest{Used: used, Need: need})
}

// ask replaces the object's grant. The old one ends even if no answer comes.
func (g *Gate) ask(ctx context.Context, held *grant, c Change, req *wire.ChargeRequest) error {
	req.Session, req.Ino, req.Object = c.Access.Session, c.Access.Capability.ChargeTo, c.Object
	sent := time.Now()
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	reply, err := g.meta(ctx, req)

	g.mu.Lock()
	defer g.mu.Unlock()
	held.left, held.generation, held.until = 0, c.Object.Generation, sent.Add(wire.ObjectGrantLife)
	if err == nil {
		held.left = reply.Grant
		return nil
	}
	if code := wire.CodeOf(err); code == wire.Code(syscall.EDQUOT) || code == wire.CodeSessionLost || code == wire.CodeStaleGeneration {
		return err
	}
	return wire.Failf(wire.CodeUnavailable, "the I/O server can't have the write charged to its quota: %v", err)
}

func (g *Gate) spend(held *grant, o *wire.Object, bytes int64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if bytes > held.left || held.generation != o.Generation || time.Now().After(held.until) {
		return false
	}
	held.left -= bytes
	return true
}

func (g *Gate) acquire(o *wire.Object) *grant {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.grants) >= g.sweepAt {
		now := time.Now()
		maps.DeleteFunc(g.grants, func(_ key, old *grant) bool { return old.users == 0 && now.After(old.until) })
		g.sweepAt = max(2*len(g.grants), minSweep)
	}
	k := key{o.Ino, o.Index}
	if g.grants[k] == nil {
		g.grants[k] = &grant{}
	}
	g.grants[k].users++
	return g.grants[k]
}

func (g *Gate) release(held *grant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	held.users--
}
