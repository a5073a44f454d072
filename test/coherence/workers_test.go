package coherence

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
)

// together runs n workers at once, and fails with their errors.
func together(t *testing.T, n int, work func(worker int) error) {
	t.Helper()
	failures := make([]error, n)
	var workers sync.WaitGroup
	for i := range n {
		workers.Go(func() { failures[i] = work(i) })
	}
	workers.Wait()
	check(t, errors.Join(failures...))
}

// during repeats step for as long as main runs, and once more.
func during(t *testing.T, main, step func() error) {
	t.Helper()
	var over atomic.Bool
	together(t, 2, func(worker int) (err error) {
		if worker == 0 {
			defer over.Store(true)
			return main()
		}
		for last := false; !last && err == nil; err = step() {
			last = over.Load()
		}
		return err
	})
}

// repeat returns work that calls step n times, or until it fails.
func repeat(n int, step func(i int) error) func() error {
	return func() error {
		for i := range n {
			if err := step(i); err != nil {
				return fmt.Errorf("round %d: %w", i, err)
			}
		}
		return nil
	}
}

// meanwhile starts work, and returns where its result will come.
func meanwhile(work func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	return result
}
