// Package pacing lets busy writers share each slow commit. It does no I/O, and reads no clock.
package pacing

import "time"

const (
	// minPacedCommit is the shortest commit that is worth a delay. Go's timers are no finer.
	minPacedCommit = time.Millisecond
	maxDelay       = 10 * time.Millisecond
	// enoughWaiters make a batch whose own size counts for more than the cost of a commit.
	enoughWaiters = 32
	// restBatches go without a delay after one that did not pay.
	restBatches = 32
)

// A Pacer decides whether a batch should wait for more writers, on a store whose commits are slow.
//
// A writer that has been answered is often back at once with its next change. If the next commit
// has just begun by then, the writer waits for two commits. So busy writers fall into two groups
// that take turns, and each commit has only half of them. A short delay lets all of them share one.
// The zero value is ready for use.
type Pacer struct {
	// expected is how many were waiting, for any batch, as the last commit ended, or enoughWaiters.
	expected int
	endedAt  time.Time
	// last is how long that commit took. usual is the shorter of the last two, which ignores a stall.
	last, usual time.Duration
	rest        int
}

// Committed notes a commit, and how many were waiting at its end.
func (p *Pacer) Committed(began, ended time.Time, waiting int) {
	took := ended.Sub(began)
	p.expected, p.endedAt, p.last, p.usual, p.rest = min(waiting, enoughWaiters), ended, took, min(took, p.last), max(p.rest-1, 0)
}

func (p *Pacer) pacing() bool { return p.usual >= minPacedCommit && p.rest == 0 }

// Complete reports whether a batch with that many waiters has nobody else to wait for.
func (p *Pacer) Complete(waiters int) bool { return !p.pacing() || waiters >= p.expected }

// Delay returns how long a batch that could be committed now may wait until it is complete.
func (p *Pacer) Delay(now time.Time, waiters int) time.Duration {
	if p.Complete(waiters) || now.Sub(p.endedAt) > p.usual {
		return 0
	}
	return min(p.usual/2, maxDelay)
}

// Delayed notes how a delay has turned out. Those who waited before it have lost that time, and
// those who came during it were spared the rest of a commit.
func (p *Pacer) Delayed(took time.Duration, before, after int) {
	if time.Duration(after-before)*(p.usual-took) <= time.Duration(before)*took && after < p.expected {
		p.rest = restBatches
	}
}
