package postgres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/server/internal/meta/store"
)

// Each attempt at a commit has a higher beat than the last. So one that was
// given up, and arrives late, is fenced; and so is one that finds a database
// without the last acknowledged beat, $2.
const applyWrites = `
	WITH term AS (
		UPDATE pfs_term SET beat = $3 WHERE one AND holder = $1 AND beat >= $2 AND beat < $3 RETURNING true
	), deleted AS (
		DELETE FROM pfs_records WHERE key = ANY ($4::bytea[]) AND EXISTS (SELECT FROM term)
	), put AS (
		INSERT INTO pfs_records SELECT * FROM unnest($5::bytea[], $6::bytea[]) WHERE EXISTS (SELECT FROM term)
		ON CONFLICT (key) DO UPDATE SET value = excluded.value
	)
	SELECT ` + standbyNames + ` FROM term`

// A free term has another beat at each format, so a rival that saw it free at an
// older one must look again.
const releaseTerm = `UPDATE pfs_term SET holder = '', beat = 1 - format, lease = '0' WHERE one AND holder = $1 RETURNING ''`

const retryPause = 50 * time.Millisecond

var (
	errLapsed = errors.New("the lease on the database ran out: the database, the network or this process stalled")
	errClosed = errors.New("the store is closed")
)

// A Term is the store, for as long as this process holds it. Once it has ended
// every call fails, and it never resumes.
type Term struct {
	host   *host
	holder string
	lease  time.Duration
	// patience is how long a request is tried again. It is the lease, except in tests.
	patience time.Duration
	log      *zap.Logger
	failing  logonce.Spell
	// signature is that of the Database.
	signature string

	life    context.Context // its cause is why the term ended
	end     context.CancelCauseFunc
	workers sync.WaitGroup
	// until is the uptime at which the term ends, unless it is renewed.
	until atomic.Int64
	// acknowledged is the last beat known to be durable.
	acknowledged atomic.Int64
	format       atomic.Uint32
	// standbyNames is the database's synchronous_standby_names at the last commit.
	standbyNames atomic.Pointer[string]
	snapshots    snapshots

	// mu is held over a commit.
	mu   sync.Mutex
	beat int64
}

// uptime is a monotonic clock that, unlike Go's, runs on while the machine is suspended.
func uptime() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &now); err != nil {
		panic(fmt.Sprintf("read the clock: %v", err))
	}
	return time.Duration(now.Nano())
}

func (d *Database) begin(h *host, format uint32, sent time.Duration, standbys string) *Term {
	t := &Term{host: h, holder: d.last, signature: d.signature, lease: d.lease, patience: d.lease, log: d.log}
	t.life, t.end = context.WithCancelCause(context.Background())
	t.format.Store(format)
	t.renew(sent, standbys)
	t.workers.Go(t.keepBeating)
	t.workers.Go(func() {
		for t.Held() == nil {
			pause(t.life, t.left())
		}
	})
	return t
}

// renew notes a commit. A tenth of the lease is left for clocks that run at different rates.
func (t *Term) renew(sent time.Duration, standbys string) {
	t.until.Store(int64(sent + t.lease*9/10))
	t.noteStandbyNames(standbys)
}

func (t *Term) left() time.Duration { return time.Duration(t.until.Load()) - uptime() }

// keepBeating commits nothing, when nothing else has been committed for a while.
func (t *Term) keepBeating() {
	for t.life.Err() == nil {
		if wait := t.left() - t.lease*3/4; wait > 0 {
			pause(t.life, wait)
		} else {
			_ = t.Apply(nil, nil) // a failure has ended the term
		}
	}
}

// Held returns why the term has ended, or nil if no other can have begun.
func (t *Term) Held() error {
	if t.left() <= 0 {
		t.end(errLapsed)
	}
	return context.Cause(t.life)
}

// Done is closed when the term has ended.
func (t *Term) Done() <-chan struct{} { return t.life.Done() }

// Apply repeats a commit whose outcome is unknown, which does no harm, until it
// is acknowledged or the term ends.
func (t *Term) Apply(writes []store.Write, _ func()) error {
	deleted, keys, values := columns(writes)
	t.mu.Lock()
	defer t.mu.Unlock()
	open := t.snapshots.beginCommit(writes)
	defer t.snapshots.endCommit()
	if err := t.saveOldValues(open, writes); err != nil {
		return err
	}
	return t.commit(applyWrites, deleted, keys, values)
}

// commit runs a statement whose first parameters are the holder, the last
// acknowledged beat and the next beat. It needs t.mu.
func (t *Term) commit(sql string, rest ...any) error {
	return t.persist(func() error {
		t.beat++
		sent := uptime()
		standbys, err := t.host.commit(t.life, sql, append([]any{t.holder, t.acknowledged.Load(), t.beat}, rest...)...)
		if err == nil {
			err = t.Held()
		}
		if err == nil {
			t.acknowledged.Store(t.beat)
			t.renew(sent, standbys)
		}
		return err
	})
}

// columns keeps only the last write of each key, since a statement can't change a row twice.
func columns(writes []store.Write) (deleted, keys, values [][]byte) {
	last := make(map[string]int, len(writes))
	for i, w := range writes {
		last[w.Key] = i
	}
	for i, w := range writes {
		switch {
		case last[w.Key] != i:
		case w.Value == nil:
			deleted = append(deleted, []byte(w.Key))
		default:
			keys, values = append(keys, []byte(w.Key)), append(values, w.Value)
		}
	}
	return deleted, keys, values
}

// persist is retry for a request that the server can't go on without. If it fails, the term ends.
func (t *Term) persist(attempt func() error) error {
	err := t.retry(attempt)
	if err != nil {
		t.end(err)
		return t.Held()
	}
	return nil
}

// retry makes attempts for about a lease, until one succeeds. One that is fenced ends the term.
func (t *Term) retry(attempt func() error) error {
	for began, failures := time.Now(), 0; ; failures++ {
		if err := t.Held(); err != nil {
			return err
		}
		err := attempt()
		switch {
		case err == nil:
			if failures > 0 && t.failing.End() {
				t.log.Info("requests to the database succeed again")
			}
			return nil
		case errors.Is(err, errFenced):
			t.end(err)
		case time.Since(began) > t.patience && failures > 0:
			return err
		case failures > 0:
			pause(t.life, retryPause)
		case t.Held() == nil:
			if t.failing.Begin(err) {
				t.log.Warn("a request to the database failed; trying again", zap.Error(err))
			}
			// What broke one connection has most likely broken the idle ones too.
			t.host.readers.Reset()
		}
	}
}

// Full is never true: the database's disk is out of sight.
func (t *Term) Full() bool { return false }

// Room implements store.Store.
func (t *Term) Room() uint64 { return math.MaxUint64 }

// Close ends the term, and lets another begin at once.
func (t *Term) Close() error {
	t.end(errClosed)
	t.workers.Wait()
	t.host.readers.Reset()
	ctx, cancel := context.WithTimeout(context.Background(), t.lease/5)
	defer cancel()
	// If this fails, others wait out the lease.
	_, _ = t.host.commit(ctx, releaseTerm, t.holder)
	return nil
}
