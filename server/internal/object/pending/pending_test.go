package pending

import (
	"context"
	"slices"
	"syscall"
	"testing"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/reach"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/peers"
	"github.com/pfs/pfs/server/internal/object/rangelock"
)

// leading returns the views of server 1, which leads group 1 at epoch 1.
func leading(t *testing.T) *clusterview.Tracker {
	views := clusterview.NewTracker(func(uint32, string) *reach.Path { return reach.New(reach.Config{}) })
	t.Cleanup(views.Close)
	views.Install(1, &wire.ClusterMap{Version: 1, Groups: []*wire.Group{{Id: 1, Epoch: 1, Members: []uint32{1}}}}, nil)
	return views
}

// ownCopy fails every call that is about inode 2, and records the rest.
type ownCopy struct{ applied, rebuilt []uint64 }

func (c *ownCopy) ApplyPending(_ context.Context, objects []*wire.Object, _ bool) error {
	if slices.ContainsFunc(objects, func(o *wire.Object) bool { return o.Ino == 2 }) {
		return wire.Errorf(syscall.EIO, "unreadable header")
	}
	for _, o := range objects {
		c.applied = append(c.applied, o.Ino)
	}
	return nil
}

func (c *ownCopy) Rebuild(o *wire.Object) { c.rebuilt = append(c.rebuilt, o.Ino) }

func (c *ownCopy) Suspect(uint32) {}

func TestDeletesComeFirstAndDamageHoldsUpNoOtherObject(t *testing.T) {
	own, views := &ownCopy{}, leading(t)
	r := &Runner{Views: views, Locks: &rangelock.Table{}, Peers: &peers.Client{Views: views}, Own: own, Repairs: own, Log: zap.NewNop()}
	op := func(ino uint64, group uint32, remove bool) *wire.PendingOp {
		return &wire.PendingOp{Ino: ino, Delete: remove, Objects: []*wire.Object{{Ino: ino, Group: group}}}
	}
	done := r.Apply(t.Context(), []*wire.PendingOp{op(1, 1, false), op(2, 1, false), op(3, 1, false), op(4, 1, true), op(5, 9, true)})
	if len(done) != 3 || !slices.Equal(own.applied, []uint64{4, 1, 3}) || !slices.Equal(own.rebuilt, []uint64{2}) {
		t.Errorf("%v are done, and the copy has seen %+v", done, own)
	}
}
