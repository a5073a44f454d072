package tiering

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/convert"
)

const (
	// A folder is walked ten times within its rule's time, but within these bounds.
	leastInterval, longestInterval = time.Second, time.Hour
	// walkShare keeps the walks of a folder to a twentieth of the time.
	walkShare = 20
	// settleTime is how long the old objects of a file may take to go, and the disks to report that.
	settleTime = 5 * time.Second
	// roomLife is how long a look at the pools stands.
	roomLife = time.Second
	// A rule moves one more file at once for each fileRate of its rate, up to maxFiles. Small files mostly wait for disks.
	fileRate, maxFiles = 10 << 20, 32
)

// A Mover carries out the rules of a namespace. Only one goroutine may use it.
type Mover struct {
	Rules     *Rules
	Converter *convert.Converter
	// Current reports, under the lock, whether the metadata can be trusted.
	Current func() bool
	Rooms   func(context.Context) (map[layout.Pool]Room, error)

	work    map[*rule]*work
	rooms   map[layout.Pool]Room
	roomsAt time.Time
}

// work is what the last walk has left to do for a rule.
type work struct {
	rule  *rule
	terms *wire.TierRule
	pace  *convert.Pace
	queue []candidate
	// more is set if the walk has found more than the queue took.
	more bool
	// The next walk comes at walkAt, or from restedAt on if there is a reason to hurry.
	walkAt, restedAt time.Time
}

// Run returns when no rule has a file to move. The rules take turns.
func (m *Mover) Run(ctx context.Context) (failures error) {
	for busy := true; busy && failures == nil && ctx.Err() == nil; {
		busy = false
		for _, w := range m.follow() {
			failures = errors.Join(failures, m.turn(ctx, w))
			busy = busy || len(w.queue) > 0
		}
	}
	return failures
}

// follow returns the work of each rule that there is now.
func (m *Mover) follow() []*work {
	next := map[*rule]*work{}
	m.Rules.db().Locked(func() {
		for _, r := range m.Rules.byFolder {
			if m.Current() {
				next[r] = cmp.Or(m.work[r], &work{rule: r, terms: r.stored, pace: convert.NewPace(r.stored.Rate)})
			}
		}
	})
	m.work = next
	return slices.Collect(maps.Values(next))
}

// turn walks a rule's folder if it is time to, or else moves some files.
func (m *Mover) turn(ctx context.Context, w *work) (err error) {
	now := time.Now()
	if now.Sub(m.roomsAt) >= roomLife {
		if m.rooms, err = m.Rooms(ctx); err != nil {
			return err
		}
		m.roomsAt = now
	}
	switch {
	case len(w.queue) > 0:
		return m.moveSome(ctx, w)
	case now.After(w.restedAt) && (now.After(w.walkAt) || w.more || m.anyPressed(w.terms)):
		return m.plan(ctx, w)
	}
	return nil
}

func (m *Mover) anyPressed(r *wire.TierRule) bool {
	for pool, room := range m.rooms {
		if relieves(r, pool) && room.pressed() {
			return true
		}
	}
	return false
}

func (m *Mover) plan(ctx context.Context, w *work) error {
	p := &plan{rule: w.terms, now: time.Now(), rooms: m.rooms}
	err := m.Rules.walk(ctx, w.terms.Folder, p.add)
	w.walkAt = time.Now().Add(min(max(time.Duration(w.terms.After)/10, leastInterval), longestInterval))
	w.restedAt = time.Now().Add(max(leastInterval, walkShare*time.Since(p.now)))
	if err != nil {
		m.Rules.db().Locked(func() { w.rule.failure = err.Error() })
		return err
	}
	p.finish()
	w.queue, w.more = p.queue, p.waiting.files > int64(len(p.queue))
	m.Rules.db().Locked(func() {
		if w.rule.census, w.rule.walked = p.census, true; p.waiting.files == 0 {
			w.rule.failure = ""
		}
	})
	return nil
}

// moveSome moves the next files side by side.
func (m *Mover) moveSome(ctx context.Context, w *work) error {
	count := min(1+int(min(w.terms.Rate/fileRate, maxFiles-1)), len(w.queue))
	next, failures := w.queue[:count], make([]error, count)
	w.queue = w.queue[count:]
	var moves errgroup.Group
	for i, c := range next {
		moves.Go(func() (err error) {
			failures[i], err = m.move(ctx, w, c)
			return err
		})
	}
	err := moves.Wait()
	if rested := time.Now().Add(settleTime); rested.After(w.restedAt) {
		w.restedAt = rested
	}
	for i, failure := range failures {
		if failure != nil {
			m.fail(w, next[i], failure)
		}
	}
	return err
}

// move converts one file, unless it has been written or removed since the walk. failure is for the rule's status.
func (m *Mover) move(ctx context.Context, w *work, c candidate) (failure, err error) {
	n, err := m.Rules.files.Inodes.Stored(c.ino)
	if err != nil {
		return nil, err
	}
	outcome := wire.Conversion_CONVERSION_NEEDLESS
	if n != nil && n.Nlink > 0 && (!c.early || m.rooms[c.pool].lacking() > 0) {
		to, _ := targetOf(w.terms, n)
		to.WrittenBefore, to.Pace = max(c.mtime+1, 1), w.pace
		moving, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(w.rule.life, cancel)()
		outcome, failure = m.Converter.Convert(moving, c.ino, to)
	}
	if failure != nil && !errors.Is(failure, syscall.ESTALE) && !errors.Is(failure, convert.ErrChanged) {
		return failure, nil
	}
	if outcome == wire.Conversion_CONVERSION_DONE {
		err = m.Rules.noteMoved(ctx, w.terms.Folder, n)
	}
	m.Rules.db().Locked(func() { w.rule.waiting.add(-1, -c.bytes) })
	return nil, err
}

func (m *Mover) fail(w *work, c candidate, err error) {
	// The other files would fail in the same way, until the pool has room or servers again.
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EHOSTDOWN) || errors.Is(err, syscall.ENODEV) {
		w.queue, w.more = nil, false
	}
	m.Rules.db().Locked(func() { w.rule.failure = fmt.Sprintf("inode %d: %v", c.ino, err) })
}
