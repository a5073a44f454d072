package quota

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
)

func inPool(pool string) func(*wire.Inode) {
	return func(n *wire.Inode) { n.Layout = &wire.Layout{Pool: pool} }
}

// wantCounted checks the stored accounts as fsck does.
func (r *rig) wantCounted() {
	r.t.Helper()
	db, recount := r.Keyspace(), NewRecount()
	expect.NoError(r.t, db.Flush())
	expect.NoError(r.t, db.ScanRaw(tables.First, tables.End, func(key string, value []byte) bool {
		switch n := new(wire.Inode); tables.Of(key) {
		case tables.Quotas, tables.PoolQuotas:
			expect.Equal(r.t, "whether a quota makes sense", recount.AddRecord(key, value), true)
		case tables.GroupQuotas:
			recount.AddRecord(key, value)
		case tables.Inodes:
			if expect.NoError(r.t, records.Decode(key, value, n)); n.Ino != wire.RootIno {
				recount.AddInode(n)
			}
		}
		return true
	}))
	for _, m := range recount.Miscounts() {
		if m.Stored.Tree != 0 || m.Stored.Pool != "" {
			r.t.Errorf("the quota %v should have %v", m.Stored, m.True)
		}
	}
}

func TestALimitInAPoolCountsOnlyItsFiles(t *testing.T) {
	eachSubject(t, func(r *rig, subject *wire.QuotaSubject, dir, other *wire.Inode) {
		fast := r.Make(dir.Ino, "fast", syscall.S_IFREG, owned(300), inPool("ssd"))
		slow := r.Make(dir.Ino, "slow", syscall.S_IFREG, owned(800), inPool("hdd"))
		r.Make(dir.Ino, "folder", syscall.S_IFDIR, owned(0), inPool("ssd"))
		subject.Pool = "ssd"
		r.set(&wire.SetQuotaRequest{Subject: subject, MaxBytes: new(int64(1000)), MaxFiles: new(int64(2))})
		r.restart()
		expect.NoError(r.t, r.q.Trees.Count(r.t.Context(), r.Table))
		r.wantRoom(fast, 700)
		r.wantCounted()
		check := func(op func(*Enforcer, *inodes.Tx) error) error {
			return r.Try(func(tx *inodes.Tx) error { return op(r.q.Enforcer, tx) })
		}
		for _, n := range []*wire.Inode{slow, other} {
			expect.NoError(r.t, check(func(e *Enforcer, tx *inodes.Tx) error { return e.CheckGrowth(tx.Txn(), r.Inode(n.Ino), 1<<40) }))
		}
		migrate := func(bytes int64) error {
			donor := &wire.Inode{Mode: syscall.S_IFREG, Used: []int64{bytes}, Layout: &wire.Layout{Pool: "ssd"}}
			return check(func(e *Enforcer, tx *inodes.Tx) error { return e.CheckPool(tx.Txn(), r.Inode(slow.Ino), "ssd", donor) })
		}
		expect.NoError(r.t, migrate(700))
		expect.Error(r.t, "a migration past the limit", migrate(701), syscall.EDQUOT)
		create := func(pool string) error {
			return check(func(e *Enforcer, tx *inodes.Tx) error { return e.CheckNew(tx.Txn(), r.Inode(dir.Ino), 7, 8, pool) })
		}
		expect.NoError(r.t, create("ssd"))
		r.Do(func(tx *inodes.Tx) error {
			n, err := tx.Get(slow.Ino)
			inPool("ssd")(n)
			tx.Save(n)
			return err
		})
		expect.Error(r.t, "a third file", create("ssd"), syscall.EDQUOT)
		expect.NoError(r.t, create("hdd"))
		r.wantCounted()
		expect.Equal(r.t, "the bytes in the pools", fmt.Sprint(r.q.Ledger.BytesIn("ssd"), r.q.Ledger.BytesIn("hdd"), r.q.Ledger.BytesIn("default")), "1100 0 100")
	})
}

func TestAFolderIsATreeWhileItHasALimitInAnyPool(t *testing.T) {
	r := newRig(t)
	top := r.Make(wire.RootIno, "top", syscall.S_IFDIR)
	inner := r.Make(top.Ino, "inner", syscall.S_IFDIR)
	file := r.Make(inner.Ino, "file", syscall.S_IFREG, owned(300), inPool("ssd"))
	limit := func(dir *wire.Inode, pool string, bytes int64) {
		r.set(&wire.SetQuotaRequest{Subject: &wire.QuotaSubject{Ino: dir.Ino, Pool: pool}, MaxBytes: &bytes})
		expect.NoError(t, r.q.Trees.Count(t.Context(), r.Table))
		r.wantCounted()
	}
	limit(inner, "", 2000)
	limit(top, "ssd", 1000) // which takes in the inner tree, with its part in the pool
	r.wantRoom(file, 700)
	limit(inner, "ssd", 500)
	limit(inner, "", 0)
	r.wantRoom(file, 200)
	limit(inner, "ssd", 0)
	r.wantRoom(file, 700)
	limit(top, "ssd", 0)
	expect.Equal(t, "the tree that is left", r.q.Trees.Limiting(r.Inode(file.Ino).Tree), 0)
}
