package reach

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
)

const (
	// tick spaces the looks at a path, and so its searches.
	tick = 250 * time.Millisecond
	// silentTicks is for how many of those calls may wait with none answered before
	// there is a search. A network that drops packets breaks no connection.
	silentTicks = 2
	// recheck spaces the searches for a direct way that is known to be closed.
	recheck = 2 * time.Second
	// drainTicks is for how many ticks a relay may finish its calls once it is no longer needed.
	drainTicks = 4
)

// watch searches for a way whenever the present one is in doubt. It returns when nothing is left to watch.
func (p *Path) watch() {
	var (
		seen     uint64 // answers
		silence  int    // in ticks
		searched time.Time
		direct   = true
	)
	for seen = p.way.Load().answers.Load(); p.pause(); {
		w := p.way.Load()
		if silence++; w.waiting.Load() == 0 || w.answers.Load() != seen {
			silence, seen = 0, w.answers.Load()
		}
		doubted := p.suspect.Swap(false) || silence >= silentTicks
		switch {
		case !direct && time.Since(searched) >= recheck, doubted && (direct || w.relay != nil):
			silence, searched = 0, time.Now()
			direct = p.review(w)
		case direct && w.waiting.Load() == 0:
			// A caller that has just found the flag set must not be left unwatched.
			p.watching.Store(false)
			if w.waiting.Load() == 0 && !p.suspect.Load() || p.watching.Swap(true) {
				return
			}
		}
	}
}

// pause waits for a tick, and reports whether the path is still open.
func (p *Path) pause() bool { return sleep(p.open, tick) }

func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// review searches for the best way, and takes it in the place of w. It reports whether the direct one is open.
func (p *Path) review(w *way) (direct bool) {
	began := time.Now()
	p.mu.Lock()
	if p.outage != nil && p.outage.lost && !p.silent() {
		p.outage = nil // a call has been answered since
	}
	p.searching, p.answersThen = began, w.answers.Load()
	p.mu.Unlock()

	found := p.search(w.relay)
	next := w
	if found.open && !sameRelay(found.relay, w.relay) {
		next = &way{pool: rpc.NewPool(p.through(found.relay)), relay: found.relay}
	}
	direct = found.open && found.relay == nil

	p.mu.Lock()
	if p.open.Err() != nil {
		p.mu.Unlock()
		return false
	}
	p.way.Store(next)
	if p.searching = (time.Time{}); direct {
		p.outage = nil
	} else {
		// The loss of a relay is a new outage, which has yet to last.
		if p.outage == nil || !found.open && !p.outage.lost {
			p.outage = &outage{began: began}
		}
		p.outage.checked, p.outage.lost, p.outage.confirmed = time.Now(), !found.open, found.confirmed
	}
	if next != w {
		p.answersThen = 0
	}
	p.mu.Unlock()

	if next != w {
		p.leave(w, next, found.cause)
	}
	return direct
}

func sameRelay(a, b *rpc.Endpoint) bool {
	return a == b || a != nil && b != nil && a.Addr == b.Addr && a.Want == b.Want
}

func (p *Path) through(relay *rpc.Endpoint) rpc.Endpoint {
	e := p.config.Server
	e.Relay = relay
	return e
}

// leave closes a way that the next has replaced. cause is why the direct one is closed, if that is known.
func (p *Path) leave(old, next *way, cause error) {
	defer old.pool.Close()
	server := zap.Uint32("server", p.config.Server.Want.Server)
	if next.relay != nil {
		p.config.Log.Warn("cannot reach an I/O server directly, so going through another server", server, zap.String("relay", next.relay.Addr), zap.Error(cause))
		return
	}
	p.config.Log.Info("reaching an I/O server directly again", server)
	for i := 0; i < drainTicks && old.waiting.Load() > 0; i++ {
		p.pause()
	}
}
