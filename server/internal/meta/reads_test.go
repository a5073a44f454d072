package meta

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"testing"
)

// On a database each read of the store is a round trip.
func TestFewRequestsReadTheStoreAfterARestart(t *testing.T) {
	const count = 200
	s, ctx := startSite(t, 1), t.Context()
	maker := s.dial()
	s.ok(maker.Mkdir(ctx, "old", 0o755))
	for i := range count {
		s.ok(maker.WriteFile(ctx, fmt.Sprint("old/", i), []byte("content"), 0o644))
	}
	s.ok(maker.Close())
	s.stopMeta()
	s.startMeta()
	readsOf := func(work func()) uint64 {
		before := s.reads.Load()
		work()
		return s.reads.Load() - before
	}

	c := s.dial()
	if reads := readsOf(func() {
		entries, err := c.ReadDir(ctx, "old")
		if len(entries) != count {
			t.Fatalf("%d entries: %v", len(entries), err)
		}
	}); reads > count/10 {
		t.Errorf("listing %d files took %d reads", count, reads)
	}

	// Names keep coming while the server learns the folder's, and it must miss none of them.
	var mu sync.Mutex
	made := count
	create := func() {
		mu.Lock()
		name := fmt.Sprint("old/", made)
		made++
		mu.Unlock()
		if err := c.WriteFile(ctx, name, nil, 0o644); err != nil {
			t.Error(err)
		}
	}
	s.eventually("creates to need no read", func() bool {
		return readsOf(func() {
			var makers sync.WaitGroup
			for range 8 {
				makers.Go(create)
			}
			makers.Wait()
		}) == 0
	})
	s.ok(c.Close())
	other := s.dial()
	for i := range made {
		if err := other.Mkdir(ctx, fmt.Sprint("old/", i), 0o755); !errors.Is(err, fs.ErrExist) {
			t.Fatalf("making name %d again gave %v", i, err)
		}
	}
	s.wantClean()
}
