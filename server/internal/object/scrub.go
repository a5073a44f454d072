package object

import (
	"context"
	"math/rand/v2"
	"time"
)

// Scrubbing starts some time after the server, reads scrubRate bytes a
// second over all copies, and begins again after scrubPeriod at the earliest.
const (
	scrubDelay  = time.Hour
	scrubRate   = 16 << 20
	scrubPeriod = 7 * 24 * time.Hour
)

// scrub reads and mends all that this server leads, slowly, again and again.
func (s *Server) scrub(ctx context.Context) {
	for sleep(ctx, scrubDelay); ctx.Err() == nil; {
		began := time.Now()
		// A server that is often restarted still gets to every group.
		groups := s.gate.withRole(leads)
		rand.Shuffle(len(groups), func(i, j int) { groups[i], groups[j] = groups[j], groups[i] })
		for _, g := range groups {
			s.healer.note(ctx, g, s.scrubGroup(ctx, g, scrubRate))
		}
		sleep(ctx, scrubPeriod-time.Since(began))
	}
}

func (s *Server) scrubGroup(ctx context.Context, g *group, rate int64) error {
	names, err := s.allNames(ctx, g)
	for _, name := range names {
		m := s.newMender(g.Id, name, mendMode{verify: true, repair: true})
		rest := func() bool {
			sleep(ctx, time.Duration(m.found.Verified)*time.Second/time.Duration(rate))
			m.found.Verified = 0
			return ctx.Err() != nil
		}
		if _, err := m.pages(ctx, 0, rest); err != nil || rest() {
			return err
		}
	}
	return err
}
