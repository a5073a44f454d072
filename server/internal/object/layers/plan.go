package layers

import (
	"context"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
)

const (
	// askTimeout bounds how long a request holds its lock for a metadata server that gives no answer.
	askTimeout = 10 * time.Second
	// brokenLife is how long a plan with a broken layer is used before that layer is tried again.
	brokenLife = time.Second
)

// A plan is what is known of an object's layers. It never changes.
type plan struct {
	// It holds while these are the view's snapshots and the group's epoch, and until it expires.
	snapshots, epoch uint64
	expires          time.Time

	// known has the layers as the metadata server has them, and made those of them that exist.
	known []*wire.ObjectLayer
	made  []*layer
	// target is the number of the layer that takes saved blocks, or 0. It counts only if saving is set.
	target uint32
	saving bool
	// ends says how far the object was written in the snapshots that have been read.
	ends map[uint64]int64
	// searched is set once the layers that a restore has forgotten have been looked for.
	searched bool
}

// A planSlot lets one request at a time renew an object's plan.
type planSlot struct {
	turn chan struct{}
	plan *plan
}

func (p *plan) find(number uint32) *layer {
	if at := slices.IndexFunc(p.made, func(l *layer) bool { return l.number == number }); at >= 0 {
		return p.made[at]
	}
	return nil
}

// since returns the layers that a snapshot reads through.
func (p *plan) since(snapshot uint64) []*layer {
	return slices.DeleteFunc(slices.Clone(p.made), func(l *layer) bool { return l.Covers < snapshot })
}

// A need is what a request must know of an object.
type need struct {
	// snapshot is the one that it reads, or 0.
	snapshot uint64
	// saving asks for the target, which is made if need be. So is the layer whose number is makes.
	saving bool
	makes  uint32
	// fresh takes no remembered plan.
	fresh bool
}

func (k *Keeper) slotOf(key format.Key) *planSlot {
	k.mu.Lock()
	defer k.mu.Unlock()
	slot, ok := k.plans.Get(key)
	if !ok {
		slot = &planSlot{turn: make(chan struct{}, 1)}
		k.plans.Add(key, slot)
	}
	return slot
}

// forget must follow each change of a layer's label, while the whole object is locked.
func (k *Keeper) forget(key format.Key) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.plans.Remove(key)
}

// plan returns one that meets the need.
func (c copies) plan(n need) (*plan, error) {
	slot := c.keeper.slotOf(c.live)
	select {
	case slot.turn <- struct{}{}:
		defer func() { <-slot.turn }()
	case <-c.ctx.Done():
		return nil, c.ctx.Err()
	}
	old, next := slot.plan, &plan{snapshots: c.keeper.Views.Snapshots(), epoch: c.group.Epoch, ends: map[uint64]int64{}}
	if old != nil && old.snapshots == next.snapshots && old.epoch == next.epoch && !n.fresh {
		_, readable := old.ends[n.snapshot]
		if (readable || n.snapshot == 0) && (old.saving || !n.saving) && (old.expires.IsZero() || time.Now().Before(old.expires)) {
			return old, nil
		}
		n.saving = n.saving || old.saving && old.expires.IsZero()
		next.ends, next.searched = maps.Clone(old.ends), old.searched
	}
	slot.plan = nil
	if err := c.fill(next, n); err != nil {
		return nil, err
	}
	slot.plan = next
	if (n.saving || n.makes != 0) && c.keeper.slotOf(c.live) != slot {
		// The slot was evicted, and a reader may have filled another before this made a layer.
		c.keeper.forget(c.live)
	}
	return next, nil
}

// fill asks the metadata server, and makes the layers that the need calls for.
func (c copies) fill(p *plan, n need) error {
	req := &wire.LayersRequest{Object: c.object(0, 0), Snapshot: n.snapshot, Saving: n.saving}
	for {
		reply, err := c.ask(req)
		if err != nil {
			return err
		}
		if req.Made = nil; reply.Restored && !p.searched {
			req.Made, err = c.findForgotten(reply.Layers)
			p.searched = true
		}
		if err == nil && len(req.Made) == 0 {
			req.Made, err = c.makeLayers(reply.Layers, reply.Target, n.makes)
		}
		if err != nil {
			return err
		}
		if len(req.Made) == 0 {
			p.known, p.target, p.saving, p.ends[n.snapshot] = reply.Layers, reply.Target, n.saving, reply.End
			return c.openLayers(p)
		}
	}
}

func (c copies) ask(req *wire.LayersRequest) (*wire.LayersReply, error) {
	ctx, cancel := context.WithTimeout(c.ctx, askTimeout)
	defer cancel()
	reply, err := rpc.Call(ctx, c.keeper.Meta, wire.GetLayers, req)
	if code := wire.CodeOf(err); err != nil && code != wire.Code(syscall.ESTALE) && code != wire.Code(syscall.ENOSPC) {
		err = wire.Failf(wire.CodeUnavailable, "the metadata server has not said what snapshots need of %v: %v", c.live, err)
	}
	return reply, err
}

// openLayers leaves out a layer that was merged into an earlier one in a history that a restore has lost.
func (c copies) openLayers(p *plan) error {
	var covered uint64
	for _, known := range p.known {
		if !known.Made {
			continue
		}
		l, err := c.open(known.Number, known.Length)
		switch {
		case isDamage(err) && known.Snapshot <= covered:
			continue
		case isDamage(err):
			l.broken = wire.Errorf(syscall.EIO, "the blocks that a snapshot has saved of %v are lost: %v", c.live, err)
			l.Snapshot, l.Covers, p.expires = known.Snapshot, known.Snapshot, time.Now().Add(brokenLife)
		case err != nil:
			return err
		}
		p.made, covered = append(p.made, l), max(covered, l.Covers)
	}
	return nil
}

// open reads a layer's label. It returns a layer even if that fails.
func (c copies) open(number uint32, length int64) (*layer, error) {
	l, block := &layer{number: number, object: c.object(number, length)}, make([]byte, format.BlockSize)
	if err := c.read(l.object, 0, block); err != nil {
		return l, err
	}
	var ok bool
	if l.LayerLabel, ok = format.DecodeLayerLabel(block); !ok {
		return l, wire.Errorf(syscall.EIO, "%v has no label", format.KeyOf(l.object))
	}
	l.zeros = format.ZeroMarkOf(c.keeper.Cluster, format.KeyOf(l.object), l.Snapshot)
	return l, nil
}
