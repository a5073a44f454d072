package quota

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/inodes/inodestest"
)

// A rig is a namespace with its quotas.
type rig struct {
	*inodestest.Namespace
	t *testing.T
	q *Quotas
}

func newRig(t *testing.T) *rig {
	r := &rig{Namespace: inodestest.New(t), t: t}
	r.restart()
	return r
}

func (r *rig) restart() {
	var err error
	r.Restart()
	r.q, err = Load(r.Table)
	expect.NoError(r.t, err)
}

func (r *rig) set(req *wire.SetQuotaRequest) {
	r.t.Helper()
	r.Do(func(tx *inodes.Tx) error { return r.q.Editor.SetLimits(tx, r.Numbers, req) })
}

func (r *rig) resize(n *wire.Inode, bytes int64) {
	r.Do(func(tx *inodes.Tx) error {
		n, err := tx.Get(n.Ino)
		n.Used = []int64{bytes}
		tx.Save(n)
		return err
	})
}

// wantRoom checks that a file may grow by that much and no more. A negative room allows nothing.
func (r *rig) wantRoom(n *wire.Inode, room int64) {
	r.t.Helper()
	n = r.Inode(n.Ino)
	grow := func(bytes int64) error {
		return r.Try(func(tx *inodes.Tx) error { return r.q.Enforcer.CheckGrowth(tx.Txn(), n, bytes) })
	}
	if room >= 0 {
		expect.NoError(r.t, grow(room))
	}
	expect.Error(r.t, fmt.Sprint("growing by more than ", room), grow(room+1), syscall.EDQUOT)
}

func owned(bytes int64) func(*wire.Inode) {
	return func(n *wire.Inode) { n.Uid, n.Gid, n.Used = 7, 8, []int64{bytes} }
}

// eachSubject runs a test on a fake clock, for each kind of subject that limits a file of 100 bytes.
func eachSubject(t *testing.T, test func(r *rig, subject *wire.QuotaSubject, dir, file *wire.Inode)) {
	for name, subject := range map[string]*wire.QuotaSubject{
		"user": {Uid: 7}, "group": {Kind: groupKind, Gid: 8}, "folder": {},
		"default for users": {Kind: userDefaultKind}, "default for groups": {Kind: groupDefaultKind},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				dir := r.Make(wire.RootIno, "dir", syscall.S_IFDIR, owned(0))
				if name == "folder" {
					subject.Ino = dir.Ino
				}
				test(r, subject, dir, r.Make(dir.Ino, "file", syscall.S_IFREG, owned(100)))
			})
		})
	}
}

func softly(soft int64, grace time.Duration) *wire.TermsChange {
	return &wire.TermsChange{Soft: &soft, Grace: new(int64(grace))}
}

func TestAGraceTimeForBytesRunsThroughARestart(t *testing.T) {
	eachSubject(t, func(r *rig, subject *wire.QuotaSubject, _, file *wire.Inode) {
		r.set(&wire.SetQuotaRequest{Subject: subject, MaxBytes: new(int64(1000)), BytesTerms: softly(500, time.Minute)})
		expect.NoError(r.t, r.q.Trees.Count(r.t.Context(), r.Table))
		r.resize(file, 500)
		time.Sleep(2 * time.Minute) // at the limit is not above it
		r.resize(file, 600)
		time.Sleep(59 * time.Second)
		r.resize(file, 700)
		r.restart()
		r.wantRoom(file, 300)
		view := &wire.View{}
		r.Do(func(tx *inodes.Tx) error { r.q.Enforcer.AddGrant(tx, view, r.Inode(file.Ino)); return nil })
		expect.Equal(r.t, "the grant", fmt.Sprint(view.GetAllowance(), time.Duration(view.AllowanceLife)), "300 1s")

		time.Sleep(time.Second)
		r.wantRoom(file, -1)
		r.set(&wire.SetQuotaRequest{Subject: subject, BytesTerms: &wire.TermsChange{Grace: new(int64(2 * time.Minute))}})
		r.wantRoom(file, 300)
		time.Sleep(time.Minute)
		r.resize(file, 501)
		r.wantRoom(file, -1)
		r.resize(file, 500)
		r.resize(file, 900)
		r.wantRoom(file, 100)
	})
}

func TestAGraceTimeForFilesBeginsWhenTheLimitIsSet(t *testing.T) {
	eachSubject(t, func(r *rig, subject *wire.QuotaSubject, dir, _ *wire.Inode) {
		r.set(&wire.SetQuotaRequest{Subject: subject, FilesTerms: softly(1, time.Minute)})
		expect.NoError(r.t, r.q.Trees.Count(r.t.Context(), r.Table))
		create := func() error {
			return r.Try(func(tx *inodes.Tx) error { return r.q.Enforcer.CheckNew(tx.Txn(), r.Inode(dir.Ino), 7, 8, "") })
		}
		time.Sleep(59 * time.Second)
		expect.NoError(r.t, create())
		r.restart()
		time.Sleep(time.Second)
		expect.Error(r.t, "a create after the grace time", create(), syscall.EDQUOT)
		r.set(&wire.SetQuotaRequest{Subject: subject, FilesTerms: softly(0, 0)})
		expect.NoError(r.t, create())
	})
}

func TestADefaultYieldsToLimitsOfOnesOwn(t *testing.T) {
	r := newRig(t)
	user, none := &wire.QuotaSubject{Uid: 7}, new(int64(0))
	want := func(uid uint32, text string) {
		t.Helper()
		r.restart()
		q := r.q.Reporter.OfUser(uid)
		expect.Equal(t, "the soft and hard bytes, and the files", fmt.Sprint(q.BytesTerms.Soft, q.MaxBytes, q.MaxFiles), text)
	}
	r.set(&wire.SetQuotaRequest{Subject: &wire.QuotaSubject{Kind: userDefaultKind}, MaxBytes: new(int64(1000)), MaxFiles: new(int64(9)), BytesTerms: softly(500, 0)})
	want(7, "500 1000 9")
	want(0, "0 0 0")
	err := r.Try(func(tx *inodes.Tx) error {
		return r.q.Enforcer.CheckOwner(tx.Txn(), &wire.Inode{Used: []int64{1001}}, &wire.AttrChange{Uid: &user.Uid})
	})
	expect.Error(t, "giving a file to a user who has none", err, syscall.EDQUOT)

	r.set(&wire.SetQuotaRequest{Subject: user, MaxBytes: new(int64(5000))})
	want(7, "0 5000 9")
	lift, exempt := &wire.SetQuotaRequest{Subject: user, MaxBytes: none, BytesTerms: &wire.TermsChange{}}, &wire.TermsChange{Exempt: true}
	r.set(lift)
	want(7, "500 1000 9")
	r.set(&wire.SetQuotaRequest{Subject: user, BytesTerms: exempt})
	want(7, "0 0 9")
	r.set(lift)
	want(7, "0 0 9")
	r.set(&wire.SetQuotaRequest{Subject: user, MaxBytes: none, MaxFiles: none}) // as the first release clears
	want(7, "500 1000 9")
	r.set(&wire.SetQuotaRequest{Subject: user, BytesTerms: softly(800, 0)})
	want(7, "800 1000 9")
	for _, bad := range []*wire.SetQuotaRequest{
		{Subject: user, BytesTerms: softly(1001, 0)}, {Subject: user, FilesTerms: softly(1, -1)}, {Subject: user, MaxFiles: new(int64(-1))},
		{Subject: &wire.QuotaSubject{Kind: 99}}, {Subject: &wire.QuotaSubject{Kind: groupKind, Ino: wire.RootIno}}, {},
		{Subject: user, MaxBytes: new(int64(1)), BytesTerms: exempt}, {Subject: &wire.QuotaSubject{Kind: userDefaultKind}, BytesTerms: exempt},
		{Subject: &wire.QuotaSubject{Ino: wire.RootIno}, FilesTerms: exempt}, {Subject: &wire.QuotaSubject{Ino: wire.RootIno}, BytesTerms: softly(0, time.Hour)},
	} {
		expect.Error(t, bad.String(), r.Try(func(tx *inodes.Tx) error { return r.q.Editor.SetLimits(tx, r.Numbers, bad) }), syscall.EINVAL)
	}
	want(7, "800 1000 9")
}

func TestGroupsAreCountedWhileTheirFilesChange(t *testing.T) {
	r := newRig(t)
	r.Restart() // so that no ledger sees these files
	var files []*wire.Inode
	for i := range 200 {
		files = append(files, r.Make(wire.RootIno, fmt.Sprint(i), syscall.S_IFREG, owned(100)))
	}
	r.restart()
	r.resize(files[0], 0)
	expect.Equal(t, "the usage before the count", fmt.Sprint(r.q.Reporter.OfGroup(8).Bytes, r.q.Reporter.OfGroup(8).Counting), "0 true")
	counted := make(chan error)
	go func() { counted <- r.q.Ledger.CountGroups(t.Context(), 5) }()
	for _, n := range files {
		r.resize(n, 10)
	}
	expect.NoError(t, errors.Join(<-counted, r.q.Ledger.CountGroups(t.Context(), 5)))
	for _, era := range []uint64{5, 6} {
		r.restart()
		r.Do(func(tx *inodes.Tx) error { r.q.Ledger.BeginEpoch(tx.Txn(), era, false); return nil })
		q := r.q.Reporter.OfGroup(8)
		expect.Equal(t, "the usage", fmt.Sprint(q.Bytes, q.Files, q.Counting), fmt.Sprint(2000, 200, era != 5))
	}
}
