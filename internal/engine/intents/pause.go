package intents

import (
	"time"

	"github.com/pfs/pfs/internal/pacing"
)

// A pause keeps a message back for the callers who have just been answered, since they are likely
// to be back at once. The server can't do that for them, as it sees one message at a time.
type pause struct {
	pacer pacing.Pacer
	// began is zero unless a message is being kept back. before is how many waited then.
	began, until time.Time
	before       int
}

// rest returns how much longer a message with that many waiters should be kept back, if at all.
func (p *pause) rest(waiters int) time.Duration {
	if p.pacer.Complete(waiters) {
		return 0
	}
	now := time.Now()
	if !p.began.IsZero() {
		return p.until.Sub(now)
	}
	delay := p.pacer.Delay(now, waiters)
	if delay > 0 {
		p.began, p.until, p.before = now, now.Add(delay), waiters
	}
	return delay
}

// end notes that a message is being sent, and returns the time.
func (p *pause) end(waiters int) time.Time {
	now := time.Now()
	if !p.began.IsZero() {
		p.pacer.Delayed(now.Sub(p.began), p.before, waiters)
		p.began = time.Time{}
	}
	return now
}
