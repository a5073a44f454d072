package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
)

const takeTerm = `
	UPDATE pfs_term SET holder = $3, beat = 0, lease = $4 WHERE one AND holder = $1 AND beat = $2
	RETURNING ` + standbyNames

// Take waits until nobody can be holding the store, and begins a term. It waits
// through any trouble with the database, and fails only when ctx ends.
func (d *Database) Take(ctx context.Context) (*Term, error) {
	var (
		seen  claim
		since time.Time
	)
	for {
		current, err := d.observe(ctx)
		if err == nil && (current != seen || since.IsZero()) {
			// A claim without a beat may be one that never reached the standby.
			if current.beat > 0 && !since.IsZero() {
				d.noteCommit()
			}
			seen, since = current, time.Now()
		}
		if err == nil && (time.Since(since) >= seen.lease || seen.holder == d.last) {
			var t *Term
			if t, err = d.replace(ctx, seen); err == nil {
				d.noteCommit()
				return t, nil
			}
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil && !errors.Is(err, errFenced) && d.away.Begin(err) {
			d.log.Warn("waiting for the database", zap.Error(err))
		}
		pause(ctx, d.PollInterval())
	}
}

func (d *Database) noteCommit() {
	if d.away.End() {
		d.log.Info("the database commits again", zap.String("addr", d.hosts[0].addr))
	}
}

// PollInterval is how often a server that stands by looks at the database.
func (d *Database) PollInterval() time.Duration { return d.lease / 20 }

func (d *Database) replace(ctx context.Context, old claim) (*Term, error) {
	ctx, cancel := context.WithTimeout(ctx, d.lease)
	defer cancel()
	h, sent := d.hosts[0], uptime()
	d.last = rand.Text()
	standbys, err := h.commit(ctx, takeTerm, old.holder, old.beat, d.last, d.lease)
	if err == nil {
		return d.begin(h, old.format, sent, standbys), nil
	}
	if !errors.Is(err, errFenced) {
		// It may be a primary that has been replaced, and does not know.
		d.passOver()
	}
	if ctx.Err() != nil {
		err = errNoCommit
	}
	return nil, fmt.Errorf("PostgreSQL at %s: %w", h.addr, err)
}

var errNoCommit = errors.New("no commit in time, as when its synchronous standby is away")

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
