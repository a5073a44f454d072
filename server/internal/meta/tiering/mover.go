package tiering

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/convert"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const (
	// tick is how often the rules are looked at while there is nothing to do.
	tick = 200 * time.Millisecond
	// roomLife is how long a look at the pools stands.
	roomLife = time.Second
	// maxMoves bounds those of all rules, and leaves most conversions to programs.
	maxMoves = 256
)

// A Mover carries out the rules of a namespace. Each has a worker, so that none waits for another's large files.
type Mover struct {
	Rules     *Rules
	Converter *convert.Converter
	// Current reports, under the lock, whether the metadata can be trusted.
	Current func() bool
	Rooms   func(context.Context) (map[layout.Pool]Room, error)

	// moves has an element for each that is under way.
	moves chan struct{}
	// walking is held by the one worker that is going through its folder.
	walking sync.Mutex

	mu      sync.Mutex
	rooms   map[layout.Pool]Room
	roomsAt time.Time
}

// Run returns once ctx has ended, and all moves with it.
func (m *Mover) Run(ctx context.Context) {
	m.moves = make(chan struct{}, maxMoves)
	var workers sync.WaitGroup
	defer workers.Wait()
	for started := map[*rule]bool{}; txn.Sleep(ctx, nil, tick) == nil; {
		maps.DeleteFunc(started, func(r *rule, _ bool) bool { return r.life.Err() != nil })
		m.Rules.db().Locked(func() {
			for _, r := range m.Rules.byFolder {
				if !started[r] {
					w := &worker{Mover: m, rule: r, terms: r.stored, pace: convert.NewPace(r.stored.Rate)}
					started[r] = true
					workers.Go(func() { w.run(ctx) })
				}
			}
		})
	}
}

// mayMove reports whether the metadata can be trusted, and the old objects of one more file could be kept.
func (m *Mover) mayMove() (may bool) {
	m.Rules.db().Locked(func() { may = m.Current() && m.Converter.CanKeepMore() })
	return may
}

// recentRooms returns a map that must not be changed.
func (m *Mover) recentRooms(ctx context.Context) (_ map[layout.Pool]Room, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now := time.Now(); now.Sub(m.roomsAt) >= roomLife {
		if m.rooms, err = m.Rooms(ctx); err == nil {
			m.roomsAt = now
		}
	}
	return m.rooms, err
}
