package monitor

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// A stuck subject answers once its disk does.
type stuck struct {
	Subject
	disk   chan struct{}
	checks atomic.Int32
}

func (s *stuck) Health() error {
	s.checks.Add(1)
	<-s.disk
	return nil
}

func TestHungSubjectFailsTheCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, p := &stuck{disk: make(chan struct{})}, Port{checking: make(chan struct{}, 1)}
		p.subjects.Store(&[]Subject{s})
		for range 3 {
			if err := p.health(); !errors.Is(err, errStuck) {
				t.Errorf("while it hangs: %v", err)
			}
		}
		if n := s.checks.Load(); n != 1 {
			t.Errorf("%d checks are waiting", n)
		}
		close(s.disk)
		if err := p.health(); err != nil {
			t.Errorf("afterwards: %v", err)
		}
	})
}
