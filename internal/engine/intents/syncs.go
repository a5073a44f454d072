package intents

import (
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/monitor"
)

// Syncs has the syncs of closed files that are under way in the background. The zero value is ready.
type Syncs struct {
	begun   uint64
	running []uint64 // in order
	ended   monitor.Signal
	changed func()
}

// Begin adds one, until end is called.
func (s *Syncs) Begin() (end func()) {
	s.begun++
	number := s.begun
	s.running = append(s.running, number)
	notify(s.changed)
	return func() {
		at, _ := slices.BinarySearch(s.running, number)
		s.running = slices.Delete(s.running, at, at+1)
		s.ended.Fire()
		notify(s.changed)
	}
}

// await returns once those that are under way now have ended.
func (s *Syncs) await(ctx context.Context, mon *monitor.Monitor, deadline time.Time) error {
	for last := s.begun; len(s.running) > 0 && s.running[0] <= last; {
		if err := mon.WaitFor(ctx, &s.ended, time.Until(deadline)); err != nil {
			return err
		}
	}
	return nil
}
