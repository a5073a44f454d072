package cluster

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Heartbeat takes an I/O server's report, and holds the reply back until there is news for it.
func (r *Registry) Heartbeat(ctx context.Context, req *wire.BeatRequest) (*wire.BeatReply, error) {
	c, last := r.Cluster, &wire.BeatReply{}
	err := c.db.Run(ctx, func(tx *txn.Tx) error {
		if c.Super().Behind != 0 {
			return wire.Failf(wire.CodeRegister, "I/O server %d is not registered", req.Id)
		}
		informed := !c.placement.ChangedSince(req.MapVersion)
		err := c.placement.Heartbeat(req, tx.Now)
		if c.save(tx); err != nil {
			return err
		}
		contact := c.contacts.of(req.Id)
		contact.progress, contact.stored = req.Progress, req.History.GetSequence()
		contact.activity.Add(req.Tally, tx.Now)
		if req.Leaving && informed {
			// By the map that it has, its folder is current up to this very moment.
			c.placement.Advance(0)
			c.save(tx)
			last.Sequence = c.Super().Sequence
		}
		return nil
	})
	if err == nil {
		err = r.Pending.Finish(ctx, req.Done)
	}
	if err != nil || req.Leaving {
		return last, err
	}
	return r.awaitNews(ctx, req)
}

// awaitNews returns a newer map or sequence, or pending operations, or nothing after a while.
func (r *Registry) awaitNews(ctx context.Context, req *wire.BeatRequest) (*wire.BeatReply, error) {
	c, delivery := r.Cluster, r.Pending.Deliver(req.Id)
	reply, until := &wire.BeatReply{}, time.Now().Add(c.placement.HeartbeatHold())
	return reply, c.db.Run(ctx, func(tx *txn.Tx) (err error) {
		if err := c.Gate.CheckNotBehind(); err != nil {
			return err
		}
		if reply.Chores, err = delivery.Next(tx); err != nil {
			return err
		}
		contact, super := c.contacts.of(req.Id), c.Super()
		informed := req.MapVersion == super.MapVersion && (req.History == nil || contact.told == super.Sequence)
		if len(reply.Chores) == 0 && informed && tx.Now.Before(until) {
			return txn.RetryAfter(contact.news.Wait(), until.Sub(tx.Now))
		}
		reply.Now, reply.Sequence, contact.told = tx.Now.UnixNano(), super.Sequence, super.Sequence
		switch {
		case req.MapVersion == super.MapVersion:
		case req.History != nil && !c.placement.ChangedSince(req.MapVersion):
			// Only sessions have ended. The first release can't take that without the map.
			reply.Version, reply.Sessions = super.MapVersion, r.sessions()
		default:
			reply.Map, reply.Sessions = c.wholeMap(), r.sessions()
		}
		return nil
	})
}
