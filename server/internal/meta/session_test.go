package meta

import (
	"fmt"
	"io"
	"testing"

	"github.com/pfs/pfs/server/internal/meta/files"
)

func TestClientsShrinkTheirCachesToTheLeaseBudget(t *testing.T) {
	const count, budget = 100, 40
	s, ctx := startSite(t, 1), t.Context()
	maker, lister := s.dial(), s.dial()
	s.ok(maker.WriteFile(ctx, "removed", []byte("still here"), 0o644))
	kept, err := lister.Open(ctx, "removed")
	s.ok(err)
	s.ok(maker.Remove(ctx, "removed"))
	for i := range count {
		s.ok(maker.WriteFile(ctx, fmt.Sprint(i), []byte(fmt.Sprint(i)), 0o644))
	}
	_, err = lister.ReadDir(ctx, ".")
	s.ok(err)
	held := func() (total int) {
		s.db.Locked(func() { total = s.ns().files.Sessions.Leases() })
		return total
	}
	if held() < count {
		t.Fatalf("only %d leases are held while there is room", held())
	}
	s.edit(func(*files.Tx) error {
		s.ns().files.Sessions.LeaseBudget = budget
		return nil
	})
	s.eventually("the leases to fit", func() bool { return held() <= budget })

	for i := range count {
		s.wantFile(lister, fmt.Sprint(i), []byte(fmt.Sprint(i)))
	}
	if got, err := io.ReadAll(kept); string(got) != "still here" {
		t.Errorf("the open file has %q: %v", got, err)
	}
}
