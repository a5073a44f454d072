// Package monitor has the one mutex that the parts of the engine share, the ways to
// wait while holding it, and the goroutines that work in the background.
//
// The parts share a mutex because a grant, a recall or the loss of a session must
// change all of them in one step. Unless it says otherwise, a method of a part expects
// the mutex to be held. One that can wait lets go of it meanwhile, so what was true
// before such a call must be checked again after it.
package monitor

import (
	"context"
	"sync"
	"time"
)

// A Monitor is the engine's mutex, its timeout and its lifetime. The mutex is never
// held across I/O or a sleep.
type Monitor struct {
	timeout time.Duration
	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	handoff chan func() // gives work to an idle worker

	mu   sync.Mutex
	idle int // workers that wait for handoff; guarded by mu
}

// New returns a monitor whose waits fail after the timeout.
func New(timeout time.Duration) *Monitor {
	m := &Monitor{timeout: timeout, handoff: make(chan func())}
	m.life, m.stop = context.WithCancel(context.Background())
	return m
}

// Lock takes the mutex.
func (m *Monitor) Lock() { m.mu.Lock() }

// Unlock lets go of the mutex.
func (m *Monitor) Unlock() { m.mu.Unlock() }

// Unlocked runs work without the mutex, and takes it again afterwards.
func (m *Monitor) Unlocked(work func()) {
	m.mu.Unlock()
	defer m.mu.Lock()
	work()
}

// Timeout returns how long a call waits for a server. It needs no mutex.
func (m *Monitor) Timeout() time.Duration { return m.timeout }

// Deadline returns when a call that starts now must give up. It needs no mutex.
func (m *Monitor) Deadline() time.Time { return time.Now().Add(m.timeout) }

// Life returns the context of background work, which ends at Stop. It needs no mutex.
func (m *Monitor) Life() context.Context { return m.life }

// Stopped reports whether Stop has been called. It needs no mutex.
func (m *Monitor) Stopped() bool { return m.life.Err() != nil }

// Stop ends all waits, and keeps new background work from starting.
func (m *Monitor) Stop() { m.stop() }

// Join waits for the goroutines after Stop. The caller must not hold the mutex.
func (m *Monitor) Join() { m.workers.Wait() }
