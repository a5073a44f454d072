package holders

import (
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

// holding returns a list in which session 1 was granted that lease at seq 5.
func holding(lease wire.Lease) (List, *Holder) {
	var l List
	h := l.Add(1)
	h.Grant(lease, true, 5)
	return l, h
}

func TestWhichLeasesOfTwoSessionsConflict(t *testing.T) {
	leases := []wire.Lease{read, sharedRead, sharedWrite, exclusive}
	for held, want := range map[wire.Lease]string{hold: "....", read: "..xx", sharedRead: "...x", sharedWrite: "x..x", exclusive: "xxxx"} {
		l, _ := holding(held)
		for i, asked := range leases {
			expect.Equal(t, held.String()+" blocks "+asked.String(), l.Blocks(2, asked), want[i] == 'x')
		}
	}
}

func TestOnlyAReleaseAsNewAsTheRecallAnswersIt(t *testing.T) {
	l, h := holding(exclusive)
	h.Delegate()
	recall := &wire.Recall{Seq: 7, Unname: &wire.Name{}}
	h.Recall(recall, true)
	expect.Equal(t, "the grant that the recall names", recall.Granted, 5)

	_, ok := h.Release(&wire.Held{Seq: 4})
	expect.Equal(t, "a release from before the grant counts", ok || l.Of(1) != exclusive, false)
	released, _ := h.Release(&wire.Held{Seq: 6, Lease: exclusive, Open: true})
	expect.Equal(t, "a release from before the recall", released, Release{Wrote: true})
	expect.Equal(t, "recalled and delegated after that", h.Recalled() && l.DelegatedWhole(), true)

	released, _ = h.Release(&wire.Held{Seq: 7, Lease: hold, Open: true})
	expect.Equal(t, "the answer", released, Release{Wrote: true, Taken: true, Contended: true})
	expect.Equal(t, "recalled, delegated or named after that", h.Recalled() || l.Delegated() || h.MustHear(true, false), false)
	expect.Equal(t, "must hear of a removal", h.MustHear(true, true), true)
	expect.Equal(t, "known to be open for writing", l.MayBeWriting(2) && h.Stated(Writing, 7) && !h.Stated(Writing, 8), true)
}

func TestARollbackKeepsARecallThatWasSentSince(t *testing.T) {
	l, h := holding(read)
	was := *h
	h.Grant(exclusive, false, 6)
	h.Delegate()
	h.Recall(&wire.Recall{Seq: 7}, false)
	h.Rollback(was)
	expect.Equal(t, "the lease", l.Of(1), read)
	expect.Equal(t, "delegated", l.Delegated(), false)
	expect.Equal(t, "recalled", h.Recalled(), true)
}

func TestASharedDelegationHidesANameWhileItIsReserved(t *testing.T) {
	l, h := holding(sharedWrite)
	look := Look{Partial: true, Name: []byte("f")}
	expect.Equal(t, "reserved without a delegation", l.Reserve(1, look.Name), false)
	h.Delegate()
	expect.Equal(t, "reserved and hidden", l.Reserve(1, look.Name) && h.Hides(look), true)
	l.Unreserve(1, look.Name)
	expect.Equal(t, "hidden afterwards", h.Hides(look), false)
	h.Recall(&wire.Recall{Seq: 7}, false)
	expect.Equal(t, "reserved during a recall", l.Reserve(1, look.Name), false)
}
