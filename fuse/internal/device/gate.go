package device

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A gate brings the requests to a point from which another daemon can go on. The Conn's mutex guards it.
type gate struct {
	// While it is holding, only the requests begin that others may be waiting for. While it is
	// paused none does, and none is answered. Once it is sealed that lasts.
	holding, paused, sealed bool
	// unfinished counts the requests that have begun and that a hand-over must wait for, and
	// answering the replies that are being sent.
	unfinished, answering int
}

// enter begins a request, unless it must wait.
func (g *gate) enter(s *slot) bool {
	if g.paused || g.holding && s.kind <= repeatable {
		return false
	}
	if s.setStage(stageBegun); s.kind != look {
		g.unfinished++
	}
	return true
}

// startParked needs the mutex.
func (c *Conn) startParked() {
	for _, s := range c.busy {
		if s.stage() == stageParked && c.gate.enter(s) {
			c.workers.Go(func() {
				if c.serve(s) {
					c.slots.give(s)
				}
			})
		}
	}
}

func (c *Conn) beginAnswer() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.gate.paused && !c.gate.sealed {
		c.changed.Wait()
	}
	if c.gate.sealed {
		return false
	}
	c.gate.answering++
	return true
}

func (c *Conn) endAnswer(s *slot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gate.answering--; s.kind != look {
		c.gate.unfinished--
	}
	delete(c.busy, s.header().Unique)
	s.clear()
}

// Hold keeps back new changes, until Release or Seal.
func (c *Conn) Hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gate.holding = true
}

// Pause keeps back all requests and replies, until Unpause or Seal. It reports false, and does
// nothing, while any request has to be finished first.
func (c *Conn) Pause() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gate.paused = c.gate.unfinished == 0 && !c.ended
	return c.gate.paused
}

// Paused reports whether replies are being kept back.
func (c *Conn) Paused() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.gate.paused
}

// Unpause goes back to holding.
func (c *Conn) Unpause() { c.open(true) }

// Release serves all requests again.
func (c *Conn) Release() { c.open(false) }

func (c *Conn) open(holding bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gate.holding, c.gate.paused = holding, false
	c.changed.Broadcast()
	if !c.ended {
		c.startParked()
	}
}

// Seal follows a Pause. It returns once the connection no longer reads or answers, and has left
// all its requests to the next daemon. It can still notify.
func (c *Conn) Seal() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gate.sealed = true
	c.changed.Broadcast()
	// The kernel restarts a read after a signal, which then finds that it may not wait. Go's
	// runtime ignores a SIGURG that it has not sent itself.
	c.setNonblock(true)
	defer c.setNonblock(false)
	for len(c.readers) > 0 || c.gate.answering > 0 {
		for _, thread := range c.readers {
			_ = unix.Tgkill(os.Getpid(), thread, unix.SIGURG) // a reader keeps its thread
		}
		c.mu.Unlock()
		time.Sleep(100 * time.Microsecond)
		c.mu.Lock()
	}
	for _, s := range c.busy {
		s.setStage(stageParked)
	}
}

func (c *Conn) setNonblock(on bool) {
	_ = c.raw.Control(func(fd uintptr) { _ = unix.SetNonblock(int(fd), on) }) // neither fails on an open file
}
