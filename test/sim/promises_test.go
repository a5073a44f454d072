package sim

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A promise is a change or a rename that has returned where those are durable only at fsync. Until it
// stands, it may be lost with its client. In return, the client must sync it unasked.
type promise struct {
	file  *file
	mount *mount
	// change is nil for a rename, and names has those that the file may have had before that.
	change *change
	names  []string
	made   time.Time
	// evictions is the mount's count when the call began.
	evictions uint64
	stands    bool
	// doubted is set while it does not stand, and its client may have died or lost its session.
	doubted bool
	// excused is set once a sync of its client has failed, which may have been the report of its loss.
	excused bool
}

// makeRootDurableAtFsync also gives the root a layout, for the files that are made without one.
func (w *world) makeRootDurableAtFsync(r *rand.Rand) {
	l, m := drawLayout(r), w.clients[0].mount
	l.Durable = layout.DurableAtFsync
	if err := w.call(w.newFile(), m, "give the root "+l.String(), func(ctx context.Context) error {
		return m.Layouts.Set(ctx, wire.RootIno, engine.KeyHolder, l, false)
	}); err != nil {
		w.violation(nil, "the root's layout can't be set: %v", err)
	}
}

// beginPromise comes before the call, and addPromise after it has succeeded.
func beginPromise(f *file, m *mount) *promise {
	return &promise{file: f, mount: m, evictions: m.Stats().Evictions}
}

func (w *world) addPromise(p *promise) {
	p.made, w.promises = time.Now(), append(w.promises, p)
	w.counts["changes that are durable at fsync"]++
}

// mayBeLost needs no word from the server: a client stops counting on its session before that can expire.
func (p *promise) mayBeLost() bool {
	m := p.mount
	return m.dead || m.Health() != nil || m.Stats().Evictions != p.evictions
}

// buffered reports whether it is a change of an open file, whose next flush must report its loss.
func (p *promise) buffered() bool { return p.change != nil && !p.change.flushed }

func (p *promise) setDoubted(doubted bool) {
	if p.doubted = doubted; p.change != nil {
		p.change.doubted = doubted
	}
}

// review brings the promises up to date, before anything is judged and before each fault.
func (w *world) review() {
	w.promises = slices.DeleteFunc(w.promises, func(p *promise) bool {
		if p.buffered() {
			p.evictions = p.mount.Stats().Evictions
		}
		lost := p.mayBeLost()
		if !lost && !p.excused && !w.calmSince.IsZero() && !p.made.Before(w.calmSince) && time.Since(p.made) > time.Second+delivery {
			p.fulfil(false)
			w.counts["changes that a second made durable"]++
			return true
		}
		if p.setDoubted(lost && !p.stands && !p.buffered()); !p.stands {
			p.file.changedAt = time.Now() // a backup may still miss it
		}
		return false
	})
}

// fulfil notes that it is durable. With verified, the client has said so, whatever has lost power.
func (p *promise) fulfil(verified bool) {
	p.stands = true
	p.setDoubted(false)
	if c := p.change; c != nil && !c.failed && !p.excused && (verified || !c.exposed) {
		c.synced, c.exposed = true, false
	}
}

// seen notes that a client has used the file, and so seen what the others have made of it.
func (w *world) seen(f *file, m *mount) {
	for _, p := range w.promises {
		if p.file == f && p.mount != m && !p.doubted && !p.buffered() {
			p.stands = true
		}
	}
}

// syncing makes a call that syncs. If that succeeds, it covers all the client's earlier renames and
// closed files. Those are then durable even if they were in doubt, unless an earlier sync has reported a loss.
func (w *world) syncing(m *mount, covers bool, call func() error) error {
	earlier := slices.DeleteFunc(slices.Clone(w.promises), func(p *promise) bool { return p.mount != m || p.buffered() })
	m.syncs++
	err := call()
	m.syncs--
	w.promises = slices.DeleteFunc(w.promises, func(p *promise) bool {
		p.excused = p.excused || err != nil && p.mount == m
		// Another sync that is under way may have taken the report.
		if err != nil || !covers || m.syncs > 0 || !slices.Contains(earlier, p) || p.excused && p.doubted {
			return false
		}
		p.fulfil(true)
		w.counts["changes that an fsync made durable"]++
		return true
	})
	return err
}

// aimAtLog mostly waits for a client that has just renamed a file, since few have anything in their
// log at a given moment. It may return nil.
func (w *world) aimAtLog(r *rand.Rand) *client {
	if !w.atSync || r.IntN(4) == 0 {
		return nil
	}
	const pause = 10 * time.Millisecond
	for end := time.Now().Add(3 * time.Second); time.Now().Before(end) && w.sleep(pause); {
		for _, c := range w.clients {
			if slices.ContainsFunc(w.promises, func(p *promise) bool {
				return p.mount == c.mount && p.change == nil && !p.stands && time.Since(p.made) <= pause
			}) {
				return c
			}
		}
	}
	return nil
}

// namesOf returns the names that a file may have, the oldest first.
func (w *world) namesOf(f *file) (names []string) {
	for _, p := range w.promises {
		if p.file == f && p.doubted {
			names = append(names, p.names...)
		}
	}
	return append(names, f.names...)
}

// renamed notes a rename that has returned. p is from before the call.
func (w *world) renamed(p *promise, to string) {
	f := p.file
	p.names, f.names = slices.DeleteFunc(w.namesOf(f), func(name string) bool { return name == to }), []string{to}
	w.promises = slices.DeleteFunc(w.promises, func(old *promise) bool { return old.file == f && old.change == nil && old.doubted })
	if w.atSync {
		w.addPromise(p)
	}
}

// collectPromises has each client of a settled cluster sync the root. The first try may have a loss to report.
func (w *world) collectPromises() {
	if !w.atSync {
		return
	}
	root := w.newFile()
	for _, c := range w.clients {
		m := c.mount
		if err := persist(func() error {
			return w.syncing(m, true, func() error { return w.call(root, m, "sync the root", m.syncRoot) })
		}); err != nil {
			w.violation(root, "a settled cluster can't sync its root: %v", err)
		}
	}
	for _, p := range w.promises {
		if p.doubted {
			w.counts["changes that may be lost with their client"]++
			p.file.logf("may have lost %v %v with %s", p.change, p.names, p.mount.name)
		}
	}
	for _, f := range w.liveFiles() {
		f.names = w.namesOf(f)
	}
	w.promises = nil
}

func (m *mount) syncRoot(ctx context.Context) error {
	root, err := m.OpenFolder(ctx, wire.RootIno)
	if err != nil {
		return err
	}
	defer root.Close()
	return root.Sync(ctx)
}
