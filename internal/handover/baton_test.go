package handover

import (
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestOnlyTheLatestClaimCanBeCommitted(t *testing.T) {
	first, err := NewEstate()
	expect.NoError(t, err)
	defer first.Close()
	next := func(from *Estate) *Estate {
		e, err := from.Next()
		expect.NoError(t, err)
		t.Cleanup(e.Close)
		return e
	}
	slow, late := next(first), next(first)
	expect.Equal(t, "a claim supersedes", first.Superseded(), false)
	expect.Equal(t, "the earlier claim is contested", slow.Contested() && !late.Contested(), true)
	expect.Error(t, "committing it", slow.Commit(), ErrSuperseded)
	// The guard of a process that dies before it has committed must not serve.
	_, err = late.Next()
	expect.Error(t, "a claim from what was never committed", err, ErrSuperseded)

	expect.NoError(t, late.Commit())
	expect.Equal(t, "a commit supersedes", first.Superseded() && !late.Superseded(), true)
	_, err = first.Next()
	expect.Error(t, "a claim from what has been superseded", err, ErrSuperseded)
	expect.NoError(t, next(late).Commit())
}
