package intentlog

import (
	"fmt"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/files/filestest"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// rig has one session, and records the inode of each intent that is applied. One without an inode fails.
type rig struct {
	*Service
	t       *testing.T
	session uint64
	applied []uint64
}

func newRig(t *testing.T) *rig {
	ns := filestest.New(t)
	r := &rig{t: t, session: ns.Open(t.Context())}
	r.Service = &Service{Files: ns.Files, Prefetch: func(*txn.Tx, proto.Message) {}}
	r.Change = func(_ *files.Tx, intent *wire.Intent) (bool, error) {
		if intent.Ino == 0 {
			return false, syscall.EINVAL
		}
		r.applied = append(r.applied, intent.Ino)
		return false, nil
	}
	return r
}

func (r *rig) send(first uint64, intents ...*wire.Intent) error {
	_, err := r.Apply(r.t.Context(), &wire.ApplyIntentsRequest{Session: r.session, First: first, Intents: intents})
	return err
}

func TestAnIntentThatIsSentAgainIsAppliedOnce(t *testing.T) {
	r := newRig(t)
	expect.NoError(t, r.send(1, &wire.Intent{Ino: 11}, &wire.Intent{Ino: 12}))
	expect.NoError(t, r.send(2, &wire.Intent{Ino: 12}, &wire.Intent{Ino: 13}))
	expect.Equal(t, "applied", fmt.Sprint(r.applied), "[11 12 13]")
}

func TestABadIntentEndsTheSessionAndLeavesAPrefix(t *testing.T) {
	undelegated := &wire.Intent_Remove{Remove: &wire.RemoveRequest{Name: &wire.Name{Dir: wire.RootIno}}}
	for name, bad := range map[string]*wire.Intent{"fails": {}, "has no delegation": {Ino: 12, Change: undelegated}} {
		r := newRig(t)
		expect.Equal(t, "a log with an intent that "+name, wire.CodeOf(r.send(1, &wire.Intent{Ino: 11}, bad, &wire.Intent{Ino: 13})), wire.CodeSessionLost)
		expect.Equal(t, "the next log", wire.CodeOf(r.send(2, &wire.Intent{Ino: 14})), wire.CodeSessionLost)
		expect.Equal(t, "applied", fmt.Sprint(r.applied), "[11]")
	}
}

// restarted is a lender that can't tell which numbers of a loan have been used.
type restarted struct{ Lender }

func (restarted) Redeem(*txn.Tx, uint64, uint64) (uint64, bool, error) { return 0, true, nil }

func TestAStaleLoanOverwritesNoInode(t *testing.T) {
	r := newRig(t)
	for ino, taken := range map[uint64]bool{wire.RootIno: true, wire.RootIno + 1: false} {
		err := r.Files.Run(t.Context(), r.session, func(tx *files.Tx) error {
			_, err := Loans{restarted{}}.Redeem(tx, ino)
			return err
		})
		expect.Equal(t, fmt.Sprint("the refusal of ", ino), err != nil, taken)
	}
}
