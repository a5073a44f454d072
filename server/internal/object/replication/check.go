package replication

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
)

// checkPage and checkTime bound one reply.
const (
	checkPage = 10_000
	checkTime = time.Second
)

// Check compares the members' copies of some objects of a group.
func (r *Repairs) Check(ctx context.Context, req *wire.CheckRequest) (*wire.CheckReply, error) {
	g := r.View().Leading[req.Group]
	if g == nil {
		return nil, groupChanged(req.Group)
	}
	done := format.Name{Ino: req.AfterIno, Index: req.AfterIndex}
	reply, until, off := &wire.CheckReply{}, time.Now().Add(checkTime), req.Offset
	stop := func() bool { return time.Now().After(until) || len(reply.Objects) >= checkPage }
	for names, err := range list(ctx, g.Id, done, r.replicasOf(g, false)...) {
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			m := r.newRepairer(g.Id, name, mode{verify: req.Verify, repair: req.Repair})
			next, err := m.pages(ctx, off, stop)
			if r.finishLater(m); err != nil && !transient(err) && req.Repair {
				// An object that can't be repaired is reported as it is.
				r.note(ctx, g.Id, err)
				m = r.newRepairer(g.Id, name, mode{verify: req.Verify})
				next, err = m.pages(ctx, off, stop)
			}
			if err != nil {
				return nil, err
			}
			if m.exists {
				reply.Objects = append(reply.Objects, m.found)
			}
			if off = next; off == 0 {
				done = name
			}
			if off != 0 || stop() {
				reply.Next = &wire.CheckRequest{Group: g.Id, AfterIno: done.Ino, AfterIndex: done.Index, Offset: off, Verify: req.Verify, Repair: req.Repair}
				return reply, nil
			}
		}
	}
	return reply, nil
}
