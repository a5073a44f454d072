package client

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// A handleSet has a client's open files and folders, and knows whether the client is closed. Once
// it is, the set stays empty. The zero value is open.
type handleSet struct {
	mu     sync.Mutex // guards the rest, and is never held during a call of the engine
	open   map[*handle]struct{}
	opened uint64 // files so far
	closed bool
}

// ready returns why a call must not start, if it must not.
func (s *handleSet) ready(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClientClosed
	}
	return ctx.Err()
}

// adopt makes h one of the files that close returns, and gives it its id.
func (s *handleSet) adopt(h *handle) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClientClosed
	}
	if s.open == nil {
		s.open = map[*handle]struct{}{}
	}
	s.opened++
	s.open[h], h.id = struct{}{}, s.opened
	return nil
}

func (s *handleSet) forget(h *handle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, h)
}

// close returns the files that its first caller must close.
func (s *handleSet) close() (handles []*handle, wasOpen bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	handles, wasOpen = slices.Collect(maps.Keys(s.open)), !s.closed
	s.open, s.closed = nil, true
	return handles, wasOpen
}
