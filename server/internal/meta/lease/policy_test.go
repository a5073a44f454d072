package lease

import (
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// obliging is a table whose clients answer each recall at once, with the file open.
type obliging struct {
	*Table
	now     time.Time
	answers []func()
	recalls int
}

func newObliging() *obliging {
	o := &obliging{now: time.Unix(1e9, 0)}
	o.Table = New(0, func(session uint64, r *wire.Recall) {
		o.recalls++
		o.answers = append(o.answers, func() { o.Release(session, &wire.Held{Ino: r.Ino, Lease: r.Keep, Seq: r.Seq, Open: true}, o.now) })
	})
	return o
}

func (o *obliging) want(t *testing.T, session uint64, want wire.Want, expected wire.Lease) {
	t.Helper()
	r := &Request{Session: session}
	defer o.Done(r)
	lease, ok := o.Acquire(r, 1, want, true, o.now)
	for ; !ok && len(o.answers) > 0; lease, ok = o.Acquire(r, 1, want, true, o.now) {
		o.answers[0]()
		o.answers = o.answers[1:]
	}
	if !ok || lease != expected {
		t.Fatalf("session %d got %v (%t) for %v, want %v", session, lease, ok, want, expected)
	}
	o.Grant(1, session, lease, false)
}

func TestWritersShareUntilOneIsLeft(t *testing.T) {
	o := newObliging()
	o.want(t, 1, wire.Want_WANT_WRITE, exclusive)
	for session := range uint64(100) {
		o.want(t, 2+session, wire.Want_WANT_WRITE, sharedWrite)
	}
	o.want(t, 1, wire.Want_WANT_READ, sharedRead)
	if o.recalls != 1 {
		t.Errorf("%d recalls, want 1", o.recalls)
	}
	for session := range uint64(100) {
		o.DropSession(2 + session)
	}
	o.now = o.now.Add(contentionPeriod)
	o.want(t, 1, wire.Want_WANT_WRITE, exclusive)
}

func TestStatDoesNotStartSharing(t *testing.T) {
	o := newObliging()
	o.want(t, 1, wire.Want_WANT_WRITE, exclusive)
	o.want(t, 2, wire.Want_WANT_ATTRS, read)
	o.want(t, 1, wire.Want_WANT_WRITE, exclusive)
}

func TestLeaseReclaimedInVainIsNotGrantedAgain(t *testing.T) {
	o := newObliging()
	o.Restore(1, 1, exclusive, true, 0)
	o.Restore(1, 2, read, true, 0)
	if lease := o.Free(&Request{Session: 1}, 1, o.now); lease != none {
		t.Errorf("%v is free beside a read lease", lease)
	}
	o.want(t, 1, wire.Want_WANT_WRITE, exclusive)
	if lease := o.Holders(1).Of(2); lease != hold {
		t.Errorf("the reader is left with %v", lease)
	}
}

func TestLostWriterLeavesTheFileUnclean(t *testing.T) {
	for _, lost := range []bool{false, true} {
		o := newObliging()
		o.Grant(1, 1, sharedWrite, false)
		o.Grant(1, 2, sharedWrite, false)
		o.SetClean(1, true)
		if lost {
			o.DropSession(1)
		} else if o.Release(1, &wire.Held{Ino: 1, Seq: o.Seq()}, o.now) {
			t.Error("the file is settled while it has a writer")
		}
		if settled := o.Release(2, &wire.Held{Ino: 1, Seq: o.Seq()}, o.now); settled == lost {
			t.Errorf("settled is %t when lost is %t", settled, lost)
		}
	}
}

func TestManyLooksWithNoChangeEndTheQuietPeriod(t *testing.T) {
	o := newObliging()
	o.Grant(1, 1, read, false)
	look := func() wire.Lease {
		lease := o.Free(&Request{Session: 2}, 1, o.now)
		o.Grant(1, 2, lease, false)
		return lease
	}
	for _, looks := range []int{quietLooks - 1, quietLooks} {
		o.Change(&Request{Session: 1}, 1, Effect{}, o.now)
		for i := range looks {
			if lease := look(); lease != hold {
				t.Fatalf("look %d after a change got %v", i, lease)
			}
		}
	}
	if lease := look(); lease != read || o.recalls != 0 {
		t.Errorf("the next look got %v, after %d recalls", lease, o.recalls)
	}
}
