package object

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// healWidth is how many objects are compared at once.
	healWidth = 8
	// healPause spaces the rounds of healing, so that a fault which lasts does
	// not keep the disks busy.
	healPause = time.Second
)

// healer keeps the copies of the groups that this server leads equal, and
// deletes the copies that it no longer holds. It has one goroutine.
type healer struct {
	server *Server
	wake   chan struct{}
	// compared has the term as primary in which each group was last gone through.
	// A primary that died may have left its last writes on some copies only.
	compared map[uint32]uint64

	mu       sync.Mutex
	suspects map[uint32]bool
	left     []uint32 // to be reported
	progress *progress
}

type progress struct {
	objects int
	done    atomic.Uint64
}

func newHealer(s *Server) *healer {
	return &healer{server: s, wake: make(chan struct{}, 1), compared: map[uint32]uint64{}, suspects: map[uint32]bool{}}
}

// suspect has a group's copies compared soon.
func (h *healer) suspect(group uint32) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.suspects[group] = true
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

// news adds what the metadata server should hear to a heartbeat.
func (h *healer) news(req *wire.BeatRequest) {
	h.mu.Lock()
	defer h.mu.Unlock()
	req.Left, h.left = h.left, nil
	if p := h.progress; p != nil {
		req.Progress = []*wire.Progress{{Objects: uint64(p.objects), Done: p.done.Load()}}
	}
}

func (h *healer) run(ctx context.Context) {
	for ctx.Err() == nil {
		replaced := h.server.gate.current().replaced
		var again <-chan time.Time
		if !h.round(ctx) {
			again = time.After(healPause)
		}
		select {
		case <-replaced:
		case <-again:
		case <-h.wake:
			sleep(ctx, healPause)
		case <-ctx.Done():
		}
	}
}

// round does what the current map asks, and reports whether that is the end of it.
func (h *healer) round(ctx context.Context) (done bool) {
	leaving := h.server.gate.withRole(leaves)
	done = len(leaving) == 0 // until the metadata server has heard
	for _, g := range leaving {
		h.note(ctx, g, h.leave(ctx, g.Id))
	}
	for _, g := range h.server.gate.withRole(leads) {
		// Healing the others may have taken long.
		if g = h.server.gate.current().groups[g.Id]; g == nil || !h.due(g) {
			continue
		}
		err := h.heal(ctx, g)
		if h.note(ctx, g, err); err != nil {
			delete(h.compared, g.Id)
			done = false
		}
	}
	return done
}

func (h *healer) note(ctx context.Context, g *group, err error) {
	if err == nil && h.server.healFailures.End(g.Id) {
		h.server.config.Log.Info("a group's copies are up to date again", zap.Uint32("group", g.Id))
	}
	if err != nil && !rpc.Temporary(err) && wire.CodeOf(err) != wire.CodeStaleMap && ctx.Err() == nil && h.server.healFailures.Begin(g.Id) {
		h.server.config.Log.Warn("could not bring a group's copies up to date", zap.Uint32("group", g.Id), zap.Error(err))
	}
}

// due reports whether a group needs healing, and takes it that it will get it.
func (h *healer) due(g *group) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	term, compared := h.compared[g.Id]
	due := len(g.Joiners) > 0 || h.suspects[g.Id] || !compared || term != g.PrimarySince
	h.compared[g.Id] = g.PrimarySince
	delete(h.suspects, g.Id)
	return due && len(g.peers) > 0
}

// heal makes all copies of a group equal, and has its joiners made members.
func (h *healer) heal(ctx context.Context, g *group) error {
	names, err := h.server.allNames(ctx, g)
	if err != nil {
		return err
	}
	p := &progress{objects: len(names)}
	h.show(p)
	defer h.show(nil)
	// A failure stops no work that is under way: a change cut short would cost its peer its place.
	menders, failed := errgroup.WithContext(ctx)
	menders.SetLimit(healWidth)
	for _, name := range names {
		if failed.Err() != nil {
			break
		}
		menders.Go(func() error {
			_, err := h.server.newMender(g.Id, name, mendMode{repair: true, joiners: true}).pages(ctx, 0, func() bool { return false })
			p.done.Add(1)
			return err
		})
	}
	if err := errors.Join(menders.Wait(), ctx.Err()); err != nil {
		return err
	}
	for _, joiner := range g.peers {
		// Its stay has lasted since before the listing, or now fails.
		for now, access, err := joiner.now(); err == nil && now.joining; now, access, err = joiner.now() {
			// Giving up would mean comparing all of it again.
			if err := joiner.report(ctx, access, &wire.MemberRequest{CaughtUp: true}); rpc.Temporary(err) && ctx.Err() == nil {
				sleep(ctx, redialPause)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

func (h *healer) show(p *progress) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.progress = p
}

// leave deletes this server's copy of a group.
func (h *healer) leave(ctx context.Context, id uint32) error {
	s := h.server
	names, err := s.ownNames(id)
	if err != nil {
		return err
	}
	objects := make([]*wire.Object, len(names))
	for i, name := range names {
		objects[i] = &wire.Object{Ino: name.Ino, Index: name.Index, Group: id}
	}
	err = s.inTurns(ctx, id, objects, func(objects []*wire.Object) error {
		// Once the metadata server has heard, it may give the group back.
		if g := s.gate.current().groups[id]; g == nil || g.role != leaves {
			return notServed(id, 0)
		}
		return errors.Join(ctx.Err(), s.own.chores(ctx, objects, true))
	})
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil && !slices.Contains(h.left, id) {
		h.left = append(h.left, id)
	}
	return err
}
