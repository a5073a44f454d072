// Package logonce remembers failures, so that each is logged when it begins and
// when it ends, and not at every attempt in between.
package logonce

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pfs/pfs/internal/wire"
)

// A Spell is the failures of one thing since it last worked. The zero value is
// of a thing that works.
type Spell struct {
	on atomic.Bool // spares End the mutex

	mu    sync.Mutex
	last  error
	codes []wire.Code
}

// Begin notes a failure, and reports whether it is the spell's first of its kind.
// All errnos are one kind, and each of the protocol's codes is another: a server
// that was away and now refuses the key is news.
func (s *Spell) Begin(err error) (news bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.on.Store(true)
	s.last = err
	code := wire.CodeOf(err)
	if code < wire.CodeSessionLost {
		code = 0
	}
	if news = !slices.Contains(s.codes, code); news {
		s.codes = append(s.codes, code)
	}
	return news
}

// End notes a success, and reports whether that is a recovery.
func (s *Spell) End() (news bool) {
	if !s.on.Load() {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last, s.codes = nil, nil
	return s.on.Swap(false)
}

// Err returns the latest failure, or nil if the thing works.
func (s *Spell) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last
}
