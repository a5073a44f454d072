package replication

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/pause"
)

// Scrubbing starts some time after the server, reads scrubRate bytes a
// second over all copies, and begins again after scrubPeriod at the earliest.
const (
	scrubDelay  = time.Hour
	scrubRate   = 16 << 20
	scrubPeriod = 7 * 24 * time.Hour
)

// scrub reads and repairs all that this server leads, slowly, again and again.
func (r *Repairs) scrub(ctx context.Context) {
	for pause.For(ctx, scrubDelay); ctx.Err() == nil; {
		began := time.Now()
		// A server that is often restarted still gets to every group.
		groups := slices.Sorted(maps.Keys(r.View().Leading))
		rand.Shuffle(len(groups), func(i, j int) { groups[i], groups[j] = groups[j], groups[i] })
		for _, id := range groups {
			if g := r.View().Leading[id]; g != nil {
				r.note(ctx, id, r.scrubGroup(ctx, g))
			}
		}
		pause.For(ctx, scrubPeriod-time.Since(began))
	}
}

func (r *Repairs) scrubGroup(ctx context.Context, g *Group) (failure error) {
	for names, err := range list(ctx, g.Id, format.Name{}, r.replicasOf(g, false)...) {
		if err != nil {
			return err
		}
		for _, name := range names {
			m := r.newRepairer(g.Id, name, mode{verify: true, repair: true})
			rest := func() bool {
				pause.For(ctx, time.Duration(m.found.Verified)*time.Second/scrubRate)
				m.found.Verified = 0
				return ctx.Err() != nil
			}
			_, err := m.pages(ctx, 0, rest)
			if r.finishLater(m); transient(err) || rest() {
				return err
			}
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}
