package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"
	"slices"
	"sync"
	"time"
)

// A trial is to a benchmark what a [testing.T] is to a test, and serves a sandbox
// as one. Any of its goroutines may fail it. That one ends at once, and the others
// at their next step, as all do on Ctrl-C.
type trial struct {
	*options
	ctx  context.Context
	fail context.CancelCauseFunc

	mu       sync.Mutex
	failed   bool // by itself, and not for being interrupted
	cleanups []func()
}

// attempt runs work and then its cleanups, and returns the first failure.
func attempt(ctx context.Context, o *options, work func(*trial)) error {
	t := &trial{options: o}
	t.ctx, t.fail = context.WithCancelCause(ctx)
	defer t.fail(nil)
	var steps sync.WaitGroup
	steps.Go(func() { work(t) })
	steps.Wait()
	for _, cleanup := range slices.Backward(t.cleanups) {
		steps.Go(cleanup)
		steps.Wait()
	}
	return context.Cause(t.ctx)
}

// apart runs work as a trial of its own, so that what it starts is gone afterwards.
func (t *trial) apart(work func(*trial)) { t.check(attempt(t.ctx, t.options, work)) }

func (t *trial) Helper()                         {}
func (t *trial) Logf(format string, args ...any) { log.Print(english.Sprintf(format, args...)) }
func (t *trial) Skip(args ...any)                { t.check(errors.New(fmt.Sprint(args...))) }

func (t *trial) Errorf(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failed = t.failed || t.ctx.Err() == nil
	t.fail(fmt.Errorf(format, args...))
}

func (t *trial) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}

func (t *trial) Failed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failed
}

func (t *trial) Cleanup(cleanup func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, cleanup)
}

func (t *trial) check(err error) {
	if err != nil {
		t.Fatalf("%w", err)
	}
}

// proceed ends the goroutine if the trial is over.
func (t *trial) proceed() { t.check(t.ctx.Err()) }

// repeat calls step(0), step(1) and so on, limit times or until the time of one
// measurement is up. It returns the number of calls.
func (t *trial) repeat(limit int, step func(i int)) int {
	deadline := time.Now().Add(t.phase)
	for i := range limit {
		t.proceed()
		if step(i); time.Now().After(deadline) {
			return i + 1
		}
	}
	return limit
}

// together runs n workers at once, and returns each one's count.
func (t *trial) together(n int, work func(worker int) int) []int {
	counts := make([]int, n)
	var workers sync.WaitGroup
	for w := range n {
		workers.Go(func() { counts[w] = work(w) })
	}
	workers.Wait()
	t.proceed()
	return counts
}

// rate times work, which returns how much it did, and returns that for a second.
func rate(work func() float64) float64 {
	start := time.Now()
	amount := work()
	return amount / time.Since(start).Seconds()
}

func sum(counts []int) (total float64) {
	for _, n := range counts {
		total += float64(n)
	}
	return total
}
