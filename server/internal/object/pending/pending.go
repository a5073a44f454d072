// Package pending carries out the deletes and truncations that the metadata server has left to
// a group's primary. The protocol calls such a pending operation a [wire.PendingOp].
package pending

import (
	"cmp"
	"context"
	"slices"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/pause"
	"github.com/pfs/pfs/server/internal/object/peers"
	"github.com/pfs/pfs/server/internal/object/rangelock"
	"github.com/pfs/pfs/server/internal/object/validate"
)

const (
	// lockBatch bounds the objects that are locked at once.
	lockBatch = 256
	// retryPause spaces the attempts at operations that all fail.
	retryPause = time.Second
)

// Copy is one server's copy of a group.
type Copy interface {
	// ApplyPending durably deletes objects, or else applies their truncations.
	ApplyPending(ctx context.Context, objects []*wire.Object, remove bool) error
}

// Repairs is told of copies that a failed operation may have left different, or found damaged.
type Repairs interface {
	Suspect(group uint32)
	Rebuild(*wire.Object)
}

// A Runner carries out the pending operations of the groups that this server leads. It has
// each object locked while it changes any copy. Its exported fields must be set before it is used.
type Runner struct {
	Views   *clusterview.Tracker
	Locks   *rangelock.Table
	Peers   *peers.Client
	Own     Copy
	Repairs Repairs
	Log     *zap.Logger

	// failures has the inodes whose operations have been logged as failing.
	failures logonce.Set[uint64]
}

// Apply returns the operations whose effect is now durable on every copy.
func (r *Runner) Apply(ctx context.Context, ops []*wire.PendingOp) (done []*wire.PendingOp) {
	// Deletes come first: they free the disk that a truncation may need.
	for _, remove := range []bool{true, false} {
		byGroup := map[uint32][]*wire.PendingOp{}
		for _, op := range ops {
			if op.Delete == remove && len(op.Objects) > 0 {
				byGroup[op.Objects[0].Group] = append(byGroup[op.Objects[0].Group], op)
			}
		}
		for group, batch := range byGroup {
			done = append(done, r.applyBatch(ctx, group, batch)...)
		}
	}
	if len(done) == 0 {
		pause.For(ctx, retryPause) // they will all be given again
	}
	return done
}

// applyBatch applies operations of one kind and group. If that fails it applies them one by
// one, so that a damaged object holds up no other.
func (r *Runner) applyBatch(ctx context.Context, id uint32, batch []*wire.PendingOp) (done []*wire.PendingOp) {
	var objects []*wire.Object
	for _, op := range batch {
		objects = append(objects, op.Objects...)
	}
	remove := batch[0].Delete
	err := WithLocks(ctx, r.Locks, id, objects, func(objects []*wire.Object) error {
		g := r.Views.Current().Groups[id]
		if g == nil || g.Role != clusterview.Leads {
			return clusterview.NotServed(id, 0)
		}
		_, err := r.Peers.Each(g, func(p peers.Peer) error { return p.ApplyPending(ctx, objects, remove) })
		if err == nil {
			err = r.Own.ApplyPending(ctx, objects, remove)
		}
		if err != nil && len(g.Peers) > 0 {
			r.Repairs.Suspect(id)
		}
		return err
	})
	switch code := wire.CodeOf(err); {
	case err == nil:
		for _, op := range batch {
			if r.failures.End(op.Ino) {
				r.Log.Info("a pending operation that had failed is done", zap.Uint64("inode", op.Ino))
			}
		}
		return batch
	case code == wire.CodeStaleMap || code == wire.CodeUnavailable:
	case len(batch) == 1:
		if code == wire.Code(syscall.EIO) {
			for _, o := range objects {
				r.Repairs.Rebuild(o)
			}
		}
		if r.failures.Begin(batch[0].Ino) {
			r.Log.Error("a pending operation failed", zap.Uint64("inode", batch[0].Ino), zap.Bool("delete", remove), zap.Error(err))
		}
	default:
		for _, op := range batch {
			done = append(done, r.applyBatch(ctx, id, []*wire.PendingOp{op})...)
		}
	}
	return done
}

// WithLocks calls work with some of a group's objects at a time, which it has locked.
// Locking them in order keeps two callers from waiting for each other.
func WithLocks(ctx context.Context, locks *rangelock.Table, group uint32, objects []*wire.Object, work func([]*wire.Object) error) error {
	for _, o := range objects {
		if err := validate.Member(group, o); err != nil {
			return err
		}
	}
	compare := func(a, b *wire.Object) int { return cmp.Or(cmp.Compare(a.Ino, b.Ino), cmp.Compare(a.Index, b.Index)) }
	objects = slices.CompactFunc(slices.SortedFunc(slices.Values(objects), compare), func(a, b *wire.Object) bool { return compare(a, b) == 0 })
	for batch := range slices.Chunk(objects, lockBatch) {
		if err := locks.With(ctx, batch, func() error { return work(batch) }); err != nil {
			return err
		}
	}
	return nil
}
