package device

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"unsafe"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
)

// maxDeaths is how many daemons may die over one request, which may be what kills them.
const maxDeaths = 3

// Inherit takes over the requests of a daemon that has sealed its connection or has died. It sends
// the replies that are ready, and keeps the rest for Serve. That fails the changes whose outcome is
// unknown, so that their programs go on only once the dead daemon has been fenced.
func (c *Conn) Inherit(requests *os.File) (failed int, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var interrupts []*slot
	for offset := int64(0); ; offset += slotSize {
		s := c.slots.take()
		found, err := s.load(requests, offset)
		switch {
		case !found:
		case s.header().Opcode == opInterrupt:
			interrupts = append(interrupts, s)
			continue
		case s.stage() == stageAnswered:
			c.Send(s.staged()[:min(as[gofuse.OutHeader](s.staged()).Length, maxStaged)])
		case s.stage() == stageParked || s.mayRepeat():
			s.setStage(stageParked)
			c.busy[s.header().Unique] = s
			continue
		case s.kind != forget:
			failed++
			s.setStage(stageBegun) // as which it fails after another crash too
			s.failed, c.busy[s.header().Unique] = true, s
			binary.NativeEndian.PutUint32(s.memory[deathsAt:], maxDeaths)
			continue
		}
		s.clear()
		if c.slots.give(s); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return failed, fmt.Errorf("cannot read the last daemon's requests: %w", err)
		}
	}
	for _, s := range interrupts {
		c.interrupt(s)
		s.clear()
		c.slots.give(s)
	}
	return failed, nil
}

// Unanswered reports whether a request has yet to be answered.
func (c *Conn) Unanswered(unique uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.busy[unique] != nil
}

// FailedWrites returns the writes that Serve is going to fail.
func (c *Conn) FailedWrites() (writes []gofuse.WriteIn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.busy {
		if s.failed && s.header().Opcode == opWrite {
			writes = append(writes, *as[gofuse.WriteIn](s.space()))
		}
	}
	return writes
}

// sendFailures needs the mutex.
func (c *Conn) sendFailures() {
	for unique, s := range c.busy {
		if s.failed {
			c.Send(failure(unique, gofuse.EIO))
			delete(c.busy, unique)
			s.clear()
			c.slots.give(s)
		}
	}
}

// load copies another daemon's slot.
func (s *slot) load(requests *os.File, offset int64) (found bool, err error) {
	if _, err := requests.ReadAt(s.memory[:4096], offset); err != nil {
		return false, err
	}
	length := int(s.header().Length)
	// A copy that broke off within the header is of a request that the kernel has failed itself.
	if length < int(unsafe.Sizeof(gofuse.InHeader{})) || length > len(s.space()) {
		return false, nil
	}
	if end := requestAt + length; end > 4096 {
		_, err = requests.ReadAt(s.memory[4096:end], offset+4096)
	}
	s.kind = kindOf(s.space())
	return err == nil, err
}

// mayRepeat reports whether a request can be made again, though its daemon died over it.
func (s *slot) mayRepeat() bool {
	// The first page is always there, so the kernel has copied all that lies within it.
	whole := s.stage() != stageArriving || requestAt+len(s.request()) <= 4096
	deaths := binary.NativeEndian.Uint32(s.memory[deathsAt:]) + 1
	if s.header().Opcode != opSetlkw { // which may wait through any number
		binary.NativeEndian.PutUint32(s.memory[deathsAt:], deaths)
	}
	return deaths < maxDeaths && s.kind != change && s.kind != forget && (whole || s.kind == look && s.header().Opcode != opSetlkw)
}
