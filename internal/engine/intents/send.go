package intents

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/wire"
)

// awaitExit returns once an entry has left the log, as durable or as lost. e may be nil.
func (l *Log) awaitExit(ctx context.Context, e *Entry, deadline time.Time) (err error) {
	if e == nil || e.left() {
		return nil
	}
	e.waiters, l.waiters = e.waiters+1, l.waiters+1
	for !e.left() {
		switch {
		case err != nil:
			e.waiters, l.waiters = e.waiters-1, l.waiters-1
			l.wakeSender() // this caller may have been the one to send
			return err
		case l.maySend():
			if rest := l.pause.rest(l.waiters); rest <= 0 {
				if err = l.send(ctx, deadline); e.left() && l.waiters > 0 {
					l.mon.Background(l.sendForOthers)
				}
			} else if err = l.mon.WaitFor(ctx, &e.news, rest); errors.Is(err, monitor.ErrTimeout) {
				err = nil
			}
		case deadline.IsZero():
			if err = l.mon.Wait(ctx, &e.news); errors.Is(err, monitor.ErrTimeout) {
				err = nil
			}
		default:
			err = l.mon.WaitFor(ctx, &e.news, time.Until(deadline))
		}
	}
	return nil
}

func (l *Log) maySend() bool { return !l.sending && len(l.queue) > 0 && !l.queue[0].held }

// wakeSender has the next message sent, if it may be and anyone waits for it. The other callers
// sleep on, since waking them only to wait again would cost as much as their calls.
func (l *Log) wakeSender() {
	if !l.maySend() || l.waiters == 0 {
		return
	}
	l.queue[slices.IndexFunc(l.queue, func(e *Entry) bool { return e.waiters > 0 })].news.Fire()
}

// sendForOthers sends for as long as callers keep coming. No message then waits for a caller to wake up.
func (l *Log) sendForOthers() {
	defer l.wakeSender()
	for l.maySend() && l.waiters > 0 && l.pause.rest(l.waiters) <= 0 {
		if l.send(l.mon.Life(), time.Time{}) != nil {
			return
		}
	}
}

func (l *Log) worthSending() bool { return len(l.queue) >= sendIntents || l.bytes >= sendBytes }

// SendIfDue starts to send intents that have waited long enough. It must be called several times a second.
func (l *Log) SendIfDue(now time.Time) {
	if len(l.queue) > 0 && now.Sub(l.waitingSince) >= sendAfter {
		l.push()
	}
}

// push sends in the background. What fails to be sent stays, for the next push or caller.
func (l *Log) push() {
	if l.pushing {
		return
	}
	l.pushing = true
	l.mon.Background(func() {
		for more := true; more; {
			more = l.Flush(l.mon.Life(), time.Time{}) == nil && l.worthSending()
		}
		l.pushing = false
	})
}

// send sends the intents at the head of the log. If their fate stays unknown they are sent
// again later, and the server skips those that it has applied.
func (l *Log) send(ctx context.Context, deadline time.Time) error {
	s, req := l.server.Current(), l.request()
	if len(req.Intents) == len(l.queue) {
		l.waitingSince = time.Time{}
	}
	l.sending = true
	began := l.pause.end(l.waiters)
	reply, err := l.server.ApplyIntents(ctx, s, req, deadline)
	if s.Ended() {
		return nil // Lose has emptied the log, and another session may be sending by now
	}
	l.sending = false
	if err != nil {
		return err
	}
	l.pause.pacer.Committed(began, time.Now(), l.waiters)
	l.settle(len(req.Intents))
	for _, view := range reply.Views {
		if l.cache.Show(view); s.Ended() {
			return nil // the view has shown that the metadata went back in time
		}
	}
	l.Numbers.Add(reply.Loan)
	if reply.Stop {
		l.Numbers.Suspend()
		l.Placements = Placements{}
	}
	return nil
}

func (l *Log) request() *wire.ApplyIntentsRequest {
	req, room := &wire.ApplyIntentsRequest{First: l.applied + 1, Borrow: l.Numbers.Wanted()}, maxMessage
	for _, e := range l.queue[:min(len(l.queue), wire.MaxIntents)] {
		if room -= e.bytes; e.held || room < 0 && len(req.Intents) > 0 {
			break
		}
		req.Intents, req.Show = append(req.Intents, e.intent), append(req.Show, e.inos...)
	}
	slices.Sort(req.Show)
	req.Show = slices.Compact(req.Show)
	return req
}
