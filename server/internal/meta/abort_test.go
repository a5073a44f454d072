package meta

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// The operations have got to their end, with all their effects, when the transaction fails.
func TestFailedOperationsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	ctx, c := t.Context(), s.dial()
	s.put(c, "/f", 100<<10, narrow)
	s.ok(c.Close())
	_, err := rpc.Call(ctx, s.pool(), wire.SetQuota, &wire.SetQuotaRequest{Subject: &wire.QuotaSubject{Uid: 7}, MaxFiles: new(int64(10))})
	s.ok(err)
	ns, ino := s.ns(), s.at("f").Child.Ino
	memory := func() (state string) {
		s.db.Locked(func() {
			state = fmt.Sprint(s.cluster.Numbers.NextIno(), ns.files.Inodes.Counts.Inodes(), ns.files.Inodes.Counts.SingleCopyFiles(),
				ns.files.Inodes.Orphans.Count(), ns.quotas.Reporter.OfUser(7), ns.files.Sessions.Held(ino), ns.files.Sessions.Held(wire.RootIno))
		})
		return state
	}
	stored, held, failure := s.namespaceRecords(), memory(), errors.New("the last step fails")
	err = ns.files.Run(ctx, 1<<40, func(tx *files.Tx) error {
		for _, name := range []string{"named", ""} {
			req := &wire.CreateRequest{Name: &wire.Name{Dir: wire.RootIno, Name: []byte(name)}, Mode: syscall.S_IFREG, Uid: 7}
			if _, err := ns.ops.Create(tx, req); err != nil {
				return err
			}
		}
		reply, err := ns.ops.Acquire(tx, &wire.AcquireRequest{Ino: ino, Want: wire.Want_WANT_EXCLUSIVE})
		if err != nil {
			return err
		}
		return cmp.Or(tx.Truncate(reply.View.Inode, 1), failure)
	})
	if !errors.Is(err, failure) {
		t.Fatal(err)
	}
	if got := memory(); got != held || !maps.Equal(s.namespaceRecords(), stored) {
		t.Errorf("the memory was %s and is %s, or the store has changed", held, got)
	}
	s.wantClean()
}
