package quota

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
)

func (r *rig) meter(subject *wire.QuotaSubject, limit int64) {
	r.set(&wire.SetQuotaRequest{Subject: subject, MaxBytes: &limit})
	r.Do(func(tx *inodes.Tx) error { r.q.Meter.Begin(tx.Txn()); return nil })
	expect.NoError(r.t, r.q.Trees.Count(r.t.Context(), r.Table))
}

func oneObject(n *wire.Inode) { n.Uid, n.Gid, n.Groups = 7, 8, []uint32{1} }

// view gives a user's session a view with an exclusive lease.
func (r *rig) view(ino uint64, written bool) *wire.View {
	view := &wire.View{}
	r.Do(func(tx *inodes.Tx) error {
		n, err := tx.Get(ino)
		r.q.Enforcer.AddGrant(tx, view, n)
		r.q.Meter.SetAside(tx.Txn(), view, n, Holder{Lease: wire.Lease_LEASE_EXCLUSIVE, Written: written})
		return err
	})
	return view
}

func (r *rig) charge(ino uint64, used, need int64) error {
	return r.Try(func(tx *inodes.Tx) error {
		n, err := tx.Get(ino)
		if err == nil {
			_, err = r.q.Meter.Charge(tx, n, &wire.ChargeRequest{Object: &wire.Object{}, Used: used, Need: need}, true)
		}
		return err
	})
}

func (r *rig) dropWriters() {
	r.Do(func(tx *inodes.Tx) error {
		r.q.Grants.DropClientGrants(tx.Txn(), func(uint64) bool { return false })
		return nil
	})
}

// measure takes the next measurement as if it were due, and the object took that much.
func (r *rig) measure(used int64) {
	due := r.q.Grants.ToMeasure(time.Now().Add(time.Hour))
	expect.Equal(r.t, "the files to measure", len(due), 1)
	r.Do(func(tx *inodes.Tx) error { return r.q.Grants.Measured(tx, due[0], r.Inode(due[0].Ino), []int64{used}) })
}

func TestAGrantOutlivesARestartALowerLimitAndRetries(t *testing.T) {
	r := newRig(t)
	user := &wire.QuotaSubject{Uid: 7}
	r.Make(wire.RootIno, "old", syscall.S_IFREG, owned(1<<30))
	file := r.Make(wire.RootIno, "file", syscall.S_IFREG, oneObject).Ino
	r.meter(user, 2<<30)
	grant := r.view(file, false).GetAllowance()
	r.meter(user, 1)
	r.restart()
	expect.Equal(t, "the next grant", r.view(file, true).GetAllowance(), 0)
	for range 5 {
		expect.NoError(t, r.charge(file, 0, grant/2))
		r.measure(0)
	}
	expect.NoError(t, r.charge(file, grant/2, grant/2))
	expect.Error(t, "a write past the grant", r.charge(file, grant, grant/2), syscall.EDQUOT)

	// The last write has failed for good.
	r.dropWriters()
	r.restart()
	r.measure(grant / 2)
	expect.Equal(t, "the usage", r.q.Reporter.OfUser(7).Bytes, 1<<30+grant/2)
	r.restart()
	expect.Equal(t, "what is set aside", len(r.q.Grants.files)+len(r.q.Grants.totals), 0)
}

func TestWhatIsSetAsideFollowsAFileIntoNewTrees(t *testing.T) {
	r := newRig(t)
	outer := r.Make(wire.RootIno, "outer", syscall.S_IFDIR)
	inner := r.Make(outer.Ino, "inner", syscall.S_IFDIR)
	file := r.Make(inner.Ino, "file", syscall.S_IFREG, oneObject).Ino
	r.meter(&wire.QuotaSubject{Uid: 7}, 1<<30)
	r.view(file, false)
	r.meter(&wire.QuotaSubject{Ino: inner.Ino}, 1<<30)
	r.meter(&wire.QuotaSubject{Ino: outer.Ino}, 1<<30)
	expect.Equal(t, "the accounts with bytes set aside", len(r.q.Grants.totals), 4)
	for _, total := range r.q.Grants.totals {
		expect.Equal(t, "an account's share", total, r.q.Grants.ofFile(file).total())
	}
	r.dropWriters()
	expect.Equal(t, "what is left set aside", len(r.q.Grants.totals), 0)
}

func TestAWriterFromBeforeTheFirstLimitIsMeteredOnlyLater(t *testing.T) {
	r := newRig(t)
	early, late := r.Make(wire.RootIno, "early", syscall.S_IFREG, oneObject).Ino, r.Make(wire.RootIno, "late", syscall.S_IFREG, oneObject).Ino
	r.meter(&wire.QuotaSubject{Uid: 7}, 1<<30)
	for _, written := range []bool{false, true} {
		expect.Equal(t, "the early writer is metered", r.view(early, true).Metered, false)
		expect.Equal(t, "the late writer is metered", r.view(late, written).Metered, true)
	}
	r.Do(func(tx *inodes.Tx) error {
		r.q.Meter.state.Edit(tx.Txn()).MeteredSince -= int64(wire.CapabilityLife)
		return nil
	})
	expect.Equal(t, "the early writer is metered in the end", r.view(early, true).Metered, true)
}

// allow asks for more than the grant, as an exclusive writer does.
func (r *rig) allow(ino uint64, bytes int64) *wire.View {
	view := &wire.View{}
	r.Do(func(tx *inodes.Tx) error {
		n, err := tx.Get(ino)
		r.q.Enforcer.AddGrant(tx, view, n)
		r.q.Meter.SetAside(tx.Txn(), view, n, Holder{Lease: wire.Lease_LEASE_EXCLUSIVE, Asked: bytes})
		return err
	})
	return view
}

func TestWhatIsSetAsideIsBounded(t *testing.T) {
	const limit, count = 1 << 30, 4
	for name, req := range map[string]*wire.SetQuotaRequest{"hard": {MaxBytes: new(int64(limit))}, "soft": {BytesTerms: softly(limit, time.Hour)}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			req.Subject = &wire.QuotaSubject{Kind: groupKind, Gid: 8}
			r.set(req)
			r.Do(func(tx *inodes.Tx) error { r.q.Meter.Begin(tx.Txn()); return nil })
			for i := range count {
				file := r.Make(wire.RootIno, fmt.Sprint(i), syscall.S_IFREG, oneObject).Ino
				expect.Equal(t, "a small write must go through", r.allow(file, wire.MaxPayload/2).WriteThrough, false)
				expect.Equal(t, "a write of all the room must go through", r.allow(file, limit).WriteThrough, true)
				for range 30 {
					r.allow(file, wire.MaxPayload)
				}
			}
			if aside := r.q.Reporter.OfGroup(8).SetAside; aside < overshoot(limit)/2 || aside > overshoot(limit)+count*sureSetAside {
				t.Errorf("%d bytes are set aside", aside)
			}
			other := r.Make(wire.RootIno, "other", syscall.S_IFREG, oneObject).Ino
			expect.Equal(t, "another's buffered write must go through", r.allow(other, wire.MaxPayload).WriteThrough, false)
			expect.NoError(t, r.charge(other, 0, limit-count*sureSetAside))
		})
	}
}

func TestBackgroundPassesLeaveIdleFilesAlone(t *testing.T) {
	r := newRig(t)
	file := r.Make(wire.RootIno, "file", syscall.S_IFREG, oneObject).Ino
	r.meter(&wire.QuotaSubject{Uid: 7}, 1<<30)
	r.view(file, false)
	expect.NoError(t, r.charge(file, 0, 1000))
	r.measure(1000)
	pass := func(written bool) (looked int) {
		r.Do(func(tx *inodes.Tx) error {
			r.q.Grants.DropClientGrants(tx.Txn(), func(uint64) bool { looked++; return written })
			return nil
		})
		return looked
	}
	pass(true)
	expect.Equal(t, "the files that the passes look at", pass(true)+len(r.q.Grants.unmeasured), 0)
	r.q.Grants.LeaseChanged(file)
	pass(false)
	r.measure(1000)
	expect.Equal(t, "what is left", len(r.q.Grants.files)+len(r.q.Grants.unmeasured)+len(r.q.Grants.unchecked), 0)
}
