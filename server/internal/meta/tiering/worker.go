package tiering

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/convert"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const (
	// A folder is walked ten times within its rule's time, but within these bounds.
	leastInterval, longestInterval = time.Second, time.Hour
	// walkShare keeps the walks of a folder to a twentieth of the time.
	walkShare = 20
	// settleTime is how long the old objects of a file may take to go, and the disks to report that.
	settleTime = 6 * time.Second
	// A rule moves one more file at once for each fileRate of its rate, up to maxFiles. Small files mostly wait for disks.
	fileRate, maxFiles = 10 << 20, 32
)

// A worker walks the folder of one rule, and moves the files that it has found, again and again.
type worker struct {
	*Mover
	rule  *rule
	terms *wire.TierRule
	pace  *convert.Pace

	// more is set if the last walk has found more than it handed on.
	more bool
	// The next walk comes at walkAt, or from restedAt on if there is a reason to hurry.
	walkAt, restedAt time.Time
}

// run returns when ctx ends, or the rule's life.
func (w *worker) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.rule.life, cancel)()
	for first := true; first || txn.Sleep(ctx, nil, tick) == nil; first = false {
		if err := w.round(ctx); err != nil {
			w.noteFailure(err.Error())
		}
	}
}

func (w *worker) noteFailure(why string) { w.Rules.db().Locked(func() { w.rule.failure = why }) }

// round walks the folder if it is time to, and moves what is due.
func (w *worker) round(ctx context.Context) error {
	if time.Now().Before(w.restedAt) || !w.mayMove() {
		return nil
	}
	rooms, err := w.recentRooms(ctx)
	if err != nil || time.Now().Before(w.walkAt) && !w.more && !w.anyPressed(rooms) {
		return err
	}
	queue, err := w.plan(ctx, rooms)
	if err != nil {
		return err
	}
	if w.moveAll(ctx, queue) {
		w.noteFailure("")
	}
	if rested := time.Now().Add(settleTime); len(queue) > 0 && rested.After(w.restedAt) {
		w.restedAt = rested
	}
	return nil
}

func (w *worker) anyPressed(rooms map[layout.Pool]Room) bool {
	for pool, room := range rooms {
		if relieves(w.terms, pool) && room.pressed() {
			return true
		}
	}
	return false
}

func (w *worker) plan(ctx context.Context, rooms map[layout.Pool]Room) ([]candidate, error) {
	w.walking.Lock()
	defer w.walking.Unlock()
	p := &plan{rule: w.terms, now: time.Now(), rooms: rooms}
	err := w.Rules.walk(ctx, w.terms.Folder, p.add)
	w.walkAt = time.Now().Add(min(max(time.Duration(w.terms.After)/10, leastInterval), longestInterval))
	w.restedAt = time.Now().Add(max(leastInterval, walkShare*time.Since(p.now)))
	if err != nil {
		return nil, err
	}
	p.finish()
	w.more = p.waiting.files > int64(len(p.queue))
	w.Rules.db().Locked(func() { w.rule.census, w.rule.walked = p.census, true })
	return p.queue, nil
}

// moveAll reports whether no file has failed. A failure shows in the rule's status.
func (w *worker) moveAll(ctx context.Context, queue []candidate) bool {
	var moves errgroup.Group
	var hopeless atomic.Bool
	moves.SetLimit(1 + int(min(w.terms.Rate/fileRate, maxFiles-1)))
	for _, c := range queue {
		for !w.mayMove() && txn.Sleep(ctx, nil, tick) == nil {
		}
		if ctx.Err() != nil || hopeless.Load() {
			break
		}
		moves.Go(func() error {
			err := w.move(ctx, c)
			if err != nil {
				hopeless.CompareAndSwap(false, concernsAll(err))
				w.noteFailure(fmt.Sprintf("inode %d: %v", c.ino, err))
			}
			return err
		})
	}
	failed := moves.Wait() != nil
	w.more = w.more && !hopeless.Load()
	return !failed
}

// concernsAll reports whether the other files would fail in the same way, until the pool has room or servers again.
func concernsAll(err error) bool {
	return !errors.Is(err, convert.ErrTooLarge) && isAny(err, syscall.ENOSPC, syscall.EHOSTDOWN, syscall.ENODEV)
}

func isAny(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// move converts one file, unless it has been written or removed since the walk.
func (w *worker) move(ctx context.Context, c candidate) error {
	w.moves <- struct{}{}
	defer func() { <-w.moves }()
	rooms, err := w.recentRooms(ctx)
	if err != nil {
		return err
	}
	n, err := w.Rules.files.Inodes.Stored(c.ino)
	if err == nil && n != nil && n.Nlink > 0 && (!c.early || rooms[c.pool].lacking() > 0) {
		to, _ := targetOf(w.terms, n)
		to.WrittenBefore, to.Pace = max(c.mtime+1, 1), w.pace
		var outcome wire.Conversion
		if outcome, err = w.Converter.Convert(ctx, c.ino, to); err == nil && outcome == wire.Conversion_CONVERSION_DONE {
			err = w.Rules.noteMoved(ctx, w.terms.Folder, n)
		}
	}
	if err != nil && !isAny(err, syscall.ESTALE, syscall.ECANCELED, convert.ErrChanged) {
		return err
	}
	w.Rules.db().Locked(func() { w.rule.waiting.add(-1, -c.bytes) })
	return nil
}
