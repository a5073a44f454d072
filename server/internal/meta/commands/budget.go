package commands

import (
	"context"
	"sync/atomic"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// The budget of the walks that mounts ask for.
const (
	keylessReaders   = 4
	keylessBytesEach = 64 << 20
	keylessBytes     = 256 << 20
)

// A budget bounds how many walks read the store at once, and how much they remember.
type budget struct {
	readers     chan struct{}
	each, total int64
	used        atomic.Int64
}

func newBudget(readers int, each, total int64) *budget {
	return &budget{readers: make(chan struct{}, readers), each: each, total: total}
}

// A share is one walk's part of a budget. The zero value has no bounds.
type share struct {
	of      *budget
	bytes   int64
	reading bool
}

// Read waits until the walk may read the store. If it is reading already, it lets those that
// wait go first.
func (s *share) Read(ctx context.Context) error {
	if s.of == nil {
		return nil
	}
	s.Pause()
	select {
	case s.of.readers <- struct{}{}:
		s.reading = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Pause lets another walk read.
func (s *share) Pause() {
	if s.reading {
		<-s.of.readers
		s.reading = false
	}
}

// Hold notes how many bytes the walk remembers now, and fails if that is too many.
func (s *share) Hold(bytes int64) error {
	if s.of == nil {
		return nil
	}
	grown := bytes - s.bytes
	s.bytes = bytes
	switch used := s.of.used.Add(grown); {
	case bytes > s.of.each:
		return wire.Errorf(syscall.ENOMEM, "the tree has too many hard links, owners or folders side by side for a command with no key: name its parts one by one, or use a key")
	case grown > 0 && used > s.of.total:
		return wire.Errorf(syscall.ENOMEM, "too many large trees are being walked: try again later")
	}
	return nil
}

// release gives back all of the share.
func (s *share) release() {
	s.Pause()
	_ = s.Hold(0) // which is never too much
}
