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
)

// A Mover carries out the rules of a namespace, one file at a time. Only one goroutine may use it.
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
				next[r] = cmp.Or(m.work[r], &work{rule: r, terms: r.stored})
			}
		}
	})
	m.work = next
	return slices.Collect(maps.Values(next))
}

// turn walks a rule's folder if it is time to, or else moves one file.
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
		next := w.queue[0]
		w.queue = w.queue[1:]
		return m.move(ctx, w, next)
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

// move converts one file, unless it has been written or removed since the walk. A failure of that shows in the rule's status.
func (m *Mover) move(ctx context.Context, w *work, c candidate) error {
	n, err := m.Rules.files.Inodes.Stored(c.ino)
	if err != nil {
		return err
	}
	outcome := wire.Conversion_CONVERSION_NEEDLESS
	if n != nil && n.Nlink > 0 && (!c.early || m.rooms[c.pool].lacking() > 0) {
		to, _ := targetOf(w.terms, n)
		to.WrittenBefore = max(c.mtime+1, 1)
		moving, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(w.rule.life, cancel)()
		outcome, err = m.Converter.Convert(moving, c.ino, to)
	}
	if rested := time.Now().Add(settleTime); rested.After(w.restedAt) {
		w.restedAt = rested
	}
	if err != nil && !errors.Is(err, syscall.ESTALE) && !errors.Is(err, convert.ErrChanged) {
		m.fail(w, c, err)
		return nil
	}
	if err = nil; outcome == wire.Conversion_CONVERSION_DONE {
		err = m.Rules.noteMoved(ctx, w.terms.Folder, n)
	}
	m.Rules.db().Locked(func() { w.rule.waiting.add(-1, -c.bytes) })
	return err
}

func (m *Mover) fail(w *work, c candidate, err error) {
	// The other files would fail in the same way, until the pool has room or servers again.
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EHOSTDOWN) || errors.Is(err, syscall.ENODEV) {
		w.queue, w.more = nil, false
	}
	m.Rules.db().Locked(func() { w.rule.failure = fmt.Sprintf("inode %d: %v", c.ino, err) })
}
