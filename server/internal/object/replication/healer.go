package replication

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
)

// healWidth is how many objects are worked on at once.
const healWidth = 8

// stuckAfter is how long a group's healing may keep being put off before that is logged.
const stuckAfter = 30 * time.Second

// healer keeps the copies of the groups that this server leads equal.
type healer struct {
	*base
	wake chan struct{}
	// compared has the term as primary in which each group was last gone through.
	// A primary that died may have left its last writes on some copies only.
	compared map[uint32]uint64
	// stuckSince has the groups that the last pass had to put off, and since when every pass has.
	stuckSince map[uint32]time.Time
	progress   atomic.Pointer[progress]

	// mu guards suspects, which has the groups whose copies may differ.
	mu       sync.Mutex
	suspects map[uint32]bool
}

type progress struct {
	// own is how many objects this server has. Other copies may add to those listed.
	own          uint64
	listed, done atomic.Uint64
}

func newHealer(b *base) *healer {
	return &healer{base: b, wake: make(chan struct{}, 1), compared: map[uint32]uint64{}, suspects: map[uint32]bool{}}
}

func (h *healer) suspect(group uint32) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.suspects[group] = true
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

func (h *healer) report() []*wire.Progress {
	p := h.progress.Load()
	if p == nil {
		return nil
	}
	done := p.done.Load()
	return []*wire.Progress{{Objects: max(p.own, p.listed.Load()), Done: done}}
}

func (h *healer) pass(ctx context.Context, view *View) (done bool) {
	stuckSince := map[uint32]time.Time{}
	done = true
	for _, id := range slices.Sorted(maps.Keys(view.Leading)) {
		// Healing the others may have taken long.
		g := h.View().Leading[id]
		if g == nil || !h.due(g) {
			continue
		}
		err := h.heal(ctx, g)
		if h.note(ctx, id, err); err != nil {
			delete(h.compared, id)
			done = false
		}
		if transient(err) {
			stuckSince[id] = cmp.Or(h.stuckSince[id], time.Now())
			if time.Since(stuckSince[id]) > stuckAfter {
				h.warn(ctx, id, err)
			}
		}
	}
	h.stuckSince = stuckSince
	return done
}

// due reports whether a group needs healing, and takes it that it will get it.
func (h *healer) due(g *Group) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	term, compared := h.compared[g.Id]
	due := len(g.Joiners) > 0 || h.suspects[g.Id] || !compared || term != g.PrimarySince
	h.compared[g.Id] = g.PrimarySince
	delete(h.suspects, g.Id)
	return due && len(g.Peers) > 0
}

// heal makes all copies of a group equal, and has its joiners made members.
func (h *healer) heal(ctx context.Context, g *Group) error {
	p := &progress{}
	for names, err := range list(ctx, g.Id, format.Name{}, h.own) {
		if err != nil {
			return err
		}
		p.own += uint64(len(names))
	}
	h.progress.Store(p)
	defer h.progress.Store(nil)
	joiners := slices.DeleteFunc(slices.Clone(g.Peers), func(peer Peer) bool { return !peer.Joining })
	var failure error
	for names, err := range list(ctx, g.Id, format.Name{}, h.replicasOf(g, true)...) {
		if err != nil {
			return err
		}
		p.listed.Add(uint64(len(names)))
		err = each(ctx, len(names), func(i int) error {
			defer p.done.Add(1)
			object := h.newRepairer(g.Id, names[i], mode{repair: true, catchUp: true})
			if err := object.all(ctx); err != nil {
				return err
			}
			return object.copyReservations(ctx, joiners)
		})
		if failure = cmp.Or(failure, err); transient(err) || ctx.Err() != nil {
			return err
		}
	}
	for _, peer := range joiners {
		if failure == nil {
			// It has taken every write since before the listing, or this does nothing.
			failure = peer.Promote(ctx)
		}
	}
	return failure
}

// replicasOf returns the copies of a group that this server leads.
func (b *base) replicasOf(g *Group, joiners bool) []Replica {
	replicas := []Replica{b.own}
	for _, peer := range g.Peers {
		if joiners || !peer.Joining {
			replicas = append(replicas, peer.Replica)
		}
	}
	return replicas
}

// each works on n objects, several at once, and returns a failure if there was any. One
// object's failure stops no other. A server's stops those that have not begun.
func each(ctx context.Context, n int, work func(i int) error) error {
	var failure atomic.Pointer[error]
	workers, stopped := errgroup.WithContext(ctx)
	workers.SetLimit(healWidth)
	for i := 0; i < n && stopped.Err() == nil; i++ {
		workers.Go(func() error {
			err := work(i)
			if err != nil && !transient(err) {
				failure.CompareAndSwap(nil, &err)
				return nil
			}
			return err
		})
	}
	if err := cmp.Or(workers.Wait(), ctx.Err()); err != nil || failure.Load() == nil {
		return err
	}
	return *failure.Load()
}
