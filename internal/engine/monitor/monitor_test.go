package monitor

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/rpc"
)

// locked runs a test on a fake clock, with the mutex of a monitor whose timeout is a minute.
func locked(t *testing.T, test func(*testing.T, *Monitor)) {
	synctest.Test(t, func(t *testing.T) {
		m := New(time.Minute)
		defer m.Join()
		defer m.Stop()
		m.Lock()
		defer m.Unlock()
		test(t, m)
	})
}

func TestWaitEndsForEachReason(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(m *Monitor, s *Signal, cancel func())
		want      error
		after     time.Duration
	}{
		"fired":     {func(_ *Monitor, s *Signal, _ func()) { s.Fire() }, nil, 0},
		"cancelled": {func(_ *Monitor, _ *Signal, cancel func()) { cancel() }, context.Canceled, 0},
		"stopped":   {func(m *Monitor, _ *Signal, _ func()) { m.Stop() }, rpc.ErrClosed, 0},
		"nothing":   {func(*Monitor, *Signal, func()) {}, ErrTimeout, time.Minute},
	} {
		locked(t, func(t *testing.T, m *Monitor) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			s, began := new(Signal), time.Now()
			m.Background(func() { c.meanwhile(m, s, cancel) })
			if err := m.Wait(ctx, s); !errors.Is(err, c.want) || time.Since(began) != c.after {
				t.Errorf("%s: got %v after %v", name, err, time.Since(began))
			}
		})
	}
}

func TestAwaitOutlastsTheTimeout(t *testing.T) {
	locked(t, func(t *testing.T, m *Monitor) {
		s, done := new(Signal), false
		m.Background(func() {
			m.Unlocked(func() { time.Sleep(time.Hour) })
			done = true
			s.Fire()
		})
		if m.Await(s, func() bool { return done }); !done {
			t.Error("Await gave up")
		}
	})
}

func TestBackgroundKeepsFewWorkersAndEndsAtStop(t *testing.T) {
	locked(t, func(t *testing.T, m *Monitor) {
		ran := 0
		for range 3 * maxIdle {
			m.Background(func() { ran++ })
		}
		if m.Unlocked(synctest.Wait); ran != 3*maxIdle || m.idle != maxIdle {
			t.Errorf("%d ran, and %d workers stay", ran, m.idle)
		}
		m.Stop()
		m.Background(func() { t.Error("work ran after Stop") })
		m.Unlocked(m.Join)
	})
}

func TestBackoffIsFreeAtFirstAndGivesUpAtTheTimeout(t *testing.T) {
	locked(t, func(t *testing.T, m *Monitor) {
		r, began := new(Retries), time.Now()
		var err error
		for err == nil {
			if err = m.Backoff(t.Context(), r); (r.attempts <= freeAttempts) != (time.Since(began) == 0) {
				t.Fatalf("attempt %d came after %v", r.attempts, time.Since(began))
			}
		}
		if took := time.Since(began); !errors.Is(err, errNoProgress) || took < time.Minute || took > time.Minute+longestPause || r.attempts > 300 {
			t.Errorf("got %v after %v and %d attempts", err, took, r.attempts)
		}
	})
}
