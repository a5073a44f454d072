// Package iolock has the locks to hold across a call to a disk.
//
// They differ from those of package sync in that a goroutine waits for them on a
// [sync.Cond]. Only such a wait lets the fake clock of testing/synctest go on, and
// so lets a simulated disk hang while a lock is held.
package iolock

import "sync"

// A Mutex is like [sync.Mutex].
type Mutex struct{ rw RWMutex }

func (m *Mutex) Lock()   { m.rw.Lock() }
func (m *Mutex) Unlock() { m.rw.Unlock() }

// An RWMutex is like [sync.RWMutex]. A writer that waits keeps new readers out, and
// the readers that wait go in before the next writer, so neither side starves the other.
type RWMutex struct {
	mu                       sync.Mutex
	writing                  bool
	readers                  int
	readersWait, writersWait int
	// unlocks counts the writers that have let the waiting readers in.
	unlocks           uint64
	mayRead, mayWrite sync.Cond
}

// wait needs m.mu.
func (m *RWMutex) wait(c *sync.Cond) {
	if c.L == nil {
		c.L = &m.mu
	}
	c.Wait()
}

func (m *RWMutex) Lock() {
	m.mu.Lock()
	for m.writersWait++; m.writing || m.readers > 0; {
		m.wait(&m.mayWrite)
	}
	m.writersWait--
	m.writing = true
	m.mu.Unlock()
}

func (m *RWMutex) Unlock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.writing {
		panic("iolock: unlock of a lock that is not held")
	}
	if m.writing = false; m.readersWait == 0 {
		m.mayWrite.Signal()
		return
	}
	m.readers, m.readersWait = m.readersWait, 0
	m.unlocks++
	m.mayRead.Broadcast()
}

func (m *RWMutex) RLock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.writing && m.writersWait == 0 {
		m.readers++
		return
	}
	m.readersWait++
	for came := m.unlocks; m.unlocks == came; {
		m.wait(&m.mayRead)
	}
}

func (m *RWMutex) RUnlock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.readers--; m.readers < 0 {
		panic("iolock: unlock of a lock that is not held")
	} else if m.readers == 0 {
		m.mayWrite.Signal()
	}
}
