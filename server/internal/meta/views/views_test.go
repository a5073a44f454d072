package views

import (
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/files/filestest"
	"github.com/pfs/pfs/server/internal/meta/quota"
)

type rig struct {
	*Granter
	t  *testing.T
	ns *filestest.Namespace
}

func newRig(t *testing.T) *rig {
	ns := filestest.New(t)
	ns.Cluster.State.Format = wire.IntentsFormat
	quotas, err := quota.Load(ns.Table)
	expect.NoError(t, err)
	intact := func(*files.Tx, *wire.Inode) bool { return false }
	return &rig{&Granter{Quotas: quotas, Cluster: ns.Cluster, Keyspace: ns.Keyspace(), Damaged: intact}, t, ns}
}

// view makes one in an attempt of the session, which then ends with outcome.
func (r *rig) view(session, ino uint64, outcome error, of func(*files.Tx, *wire.Inode) *wire.View) (view *wire.View) {
	err := r.ns.Files.Run(r.t.Context(), session, func(tx *files.Tx) error {
		n, err := tx.Inodes.Get(ino)
		if err != nil {
			return err
		}
		view = of(tx, n)
		return outcome
	})
	expect.Error(r.t, "the attempt", err, outcome)
	return view
}

func TestTheLeaseOfAViewLastsOnlyIfItsAttemptSucceeds(t *testing.T) {
	for outcome, want := range map[error]wire.Lease{nil: wire.Lease_LEASE_HOLD, syscall.EIO: wire.Lease_LEASE_READ} {
		r := newRig(t)
		ino := r.ns.Make(wire.RootIno, "f", syscall.S_IFREG, filestest.OneObject(0)).Ino
		made := r.view(r.ns.Open(t.Context()), ino, outcome, func(tx *files.Tx, n *wire.Inode) *wire.View { return r.OfNew(tx, &wire.Inode{}, n) })
		expect.Equal(t, "the creator's lease", made.Lease, wire.Lease_LEASE_EXCLUSIVE)
		other := r.view(r.ns.Open(t.Context()), ino, nil, func(tx *files.Tx, n *wire.Inode) *wire.View { return r.Free(tx, n, true) })
		expect.Equal(t, "another session's lease", other.Lease, want)
	}
}

func TestAFolderIsDelegatedOnlyIfNoIntentCouldBeRefused(t *testing.T) {
	for name, c := range map[string]struct {
		logs, created bool
		flags         uint32
		want          bool
	}{
		"after a create":       {logs: true, created: true, want: true},
		"after another change": {logs: true},
		"with a flag":          {logs: true, created: true, flags: 1},
		"to an old client":     {created: true},
	} {
		r := newRig(t)
		ino := r.ns.Make(wire.RootIno, "d", syscall.S_IFDIR, func(n *wire.Inode) { n.Flags = c.flags }).Ino
		opened, err := r.ns.Files.Sessions.Open(t.Context(), &wire.OpenSessionRequest{Version: "test", LogsIntents: c.logs})
		expect.NoError(t, err)
		view := r.view(opened.Session, ino, nil, func(tx *files.Tx, n *wire.Inode) *wire.View { return r.OfChanged(tx, n, c.created) })
		expect.Equal(t, "delegated "+name, view.Delegated, c.want)
	}
}
