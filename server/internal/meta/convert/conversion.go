package convert

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const (
	maxAttempts = 3
	// patience is how long a part of an attempt may go on failing, as while a server restarts.
	patience = time.Minute
)

// These spoil an attempt, and another may do better.
var (
	ErrChanged = wire.Errorf(syscall.EBUSY, "the file keeps changing: migrate it when nothing is writing it")
	errHarmed  = wire.Errorf(syscall.EIO, "the file's new objects keep being lost or damaged before they are whole: see pfs status")
)

// A conversion is the work on one file.
type conversion struct {
	*Converter
	ino uint64
	to  Target
	// ctx ends with the server, or by abandon.
	ctx     context.Context
	abandon context.CancelFunc
	// progress rises with each step that an I/O server has taken.
	progress atomic.Uint64
	done     chan struct{}

	// The DB's lock guards the rest.
	current *attempt // nil unless the file is being copied
	ended   time.Time
	outcome wire.Conversion
	err     error
}

// An attempt is one copy of the file.
type attempt struct {
	// source and donor are the inodes as they were at the start.
	source, donor *wire.Inode
	// epochs are those that the donor's groups had then.
	epochs []uint64
	// copied counts the bytes of the file.
	copied atomic.Int64
	ctx    context.Context
	spoil  context.CancelCauseFunc
}

// isOf reports whether a file still has the bytes that are being copied, and anybody could want them.
func (a *attempt) isOf(n *wire.Inode) bool {
	was := a.source
	return n.Writing == wire.Writing_WRITING_NONE && !n.Shelved() && n.ObjectIno() == was.ObjectIno() && n.Generation == was.Generation && n.Size == was.Size
}

func (v *conversion) expired(now time.Time) bool {
	return !v.ended.IsZero() && now.Sub(v.ended) > outcomeLife
}

func (v *conversion) locked(do func()) { v.Files.Inodes.Keyspace().Locked(do) }

func (v *conversion) run() {
	defer v.abandon()
	outcome, err := v.try()
	for attempts := 1; attempts < maxAttempts && (errors.Is(err, ErrChanged) || errors.Is(err, errHarmed)); attempts++ {
		outcome, err = v.try()
	}
	switch {
	case v.life.Err() != nil:
		err = txn.ErrStopping
	case err != nil && v.ctx.Err() != nil:
		err = wire.Errorf(syscall.ECANCELED, "the conversion was given up")
	case rpc.Temporary(err) && v.progress.Load() > 0:
		// Its caller would start it again, and take each new start for progress.
		err = wire.Errorf(syscall.EIO, "gave up converting the file: %v", err)
	}
	if wire.CodeOf(err) == wire.Code(syscall.EIO) {
		v.Log.Warn("a file could not be converted", zap.Uint64("inode", v.ino), zap.Error(err))
	}
	v.locked(func() {
		v.ended, v.outcome, v.err = time.Now(), outcome, err
		delete(v.running, v.ino)
		close(v.done)
	})
}

// try makes one attempt.
func (v *conversion) try() (outcome wire.Conversion, err error) {
	a := &attempt{}
	a.ctx, a.spoil = context.WithCancelCause(v.ctx)
	defer a.spoil(nil)
	defer v.locked(func() {
		v.current = nil
		delete(v.donors, a.donor.GetIno())
	})
	err = v.transact(a.ctx, func(tx *files.Tx, n *wire.Inode) (err error) {
		outcome, err = v.begin(tx, n, a)
		return err
	})
	if err != nil || outcome != wire.Conversion_CONVERSION_WORKING {
		return outcome, err
	}
	filled, err := v.fill(a)
	if err == nil {
		err = v.transact(a.ctx, func(tx *files.Tx, n *wire.Inode) error { return v.finish(tx, n, a, filled) })
	}
	if err != nil {
		return 0, cmp.Or(context.Cause(a.ctx), err)
	}
	v.locked(func() { v.replaced.add(a.donor.Ino, a.source.AllGroups(), time.Now()) })
	return wire.Conversion_CONVERSION_DONE, nil
}

// transact runs an operation on the file, once all the leases that it may have to recall are known.
func (v *conversion) transact(ctx context.Context, op func(*files.Tx, *wire.Inode) error) error {
	return persist(ctx, func() error {
		return v.Files.Run(ctx, 0, func(tx *files.Tx) error {
			if err := tx.Call.AwaitGrace(); err != nil {
				return err
			}
			n, err := tx.Inodes.Get(v.ino)
			if err != nil {
				return err
			} else if n.Shelved() {
				return syscall.ESTALE
			}
			return op(tx, n)
		})
	})
}

// persist repeats work while its error is temporary, but for no longer than patience.
func persist(ctx context.Context, work func() error) error {
	for until := time.Now().Add(patience); ; {
		if err := work(); !rpc.Temporary(err) || time.Now().After(until) || txn.Sleep(ctx, nil, pollTime/4) != nil {
			return err
		}
	}
}

// begin takes the file from its writers, and makes the donor unless there is nothing to do.
func (v *conversion) begin(tx *files.Tx, n *wire.Inode, a *attempt) (wire.Conversion, error) {
	if v.to.Verdict(n) == wire.Conversion_CONVERSION_NEEDLESS {
		return wire.Conversion_CONVERSION_NEEDLESS, nil
	}
	if tx.Call.Written(n.Ino) {
		if err := tx.Call.RecallInode(n); err != nil {
			return 0, err
		}
	}
	if tx.Abandoned(n) {
		if err := tx.Settle(n); err != nil {
			return 0, err
		}
		tx.Commit()
	}
	if verdict := v.to.Verdict(n); verdict != wire.Conversion_CONVERSION_WORKING {
		return verdict, nil
	}
	if v.Files.Inodes.Keyspace().Full() {
		return 0, wire.Errorf(syscall.ENOSPC, "the metadata server's disk is full: remove files, or free space on that disk")
	}
	placed, groups, parity, err := v.place(tx, n)
	if err == nil {
		err = v.checkQuota(tx, n, placed)
	}
	if err != nil {
		return 0, err
	}
	a.source, a.donor = proto.CloneOf(n), proto.CloneOf(tx.NewDonor(n.Size, placed, groups, parity))
	if err := v.checkRoom(a); err != nil {
		return 0, err
	}
	a.epochs = v.Cluster.Epochs(a.donor.AllGroups())
	tx.OnCommit(func() { v.current, v.donors[a.donor.Ino] = a, true })
	return wire.Conversion_CONVERSION_WORKING, nil
}

func (v *conversion) place(tx *files.Tx, n *wire.Inode) (_ *wire.Layout, groups []uint32, _ *wire.Parity, err error) {
	scheme := v.to.Parity
	if scheme.IsZero() {
		placed, groups, err := v.Cluster.Place(tx.Tx, v.layoutOfCopies(n, v.to), n.Ino+v.refusals)
		return placed, groups, nil, err
	}
	if groups, err = v.Cluster.PlaceSet(tx.Tx, v.to.poolFor(n), scheme, n.Ino+v.refusals); err != nil {
		return nil, nil, nil, err
	}
	return v.to.layoutWithParity(n), groups[:scheme.Data], &wire.Parity{Groups: groups[scheme.Data:], StripeSize: v.to.stripeSizeFor(n)}, nil
}

// checkQuota checks that the file fits into the pool that it is going to.
func (v *conversion) checkQuota(tx *files.Tx, n *wire.Inode, placed *wire.Layout) error {
	return v.Quotas.Enforcer.CheckPool(tx.Tx, n, placed.Pool, n)
}

// finish gives the file the donor's objects. It knows that those were whole and durable when they
// were read back, that no server of theirs has lost anything since, and that the file has not changed.
func (v *conversion) finish(tx *files.Tx, n *wire.Inode, a *attempt, f filling) error {
	if err := tx.Call.RecallInode(n); err != nil {
		return err
	}
	donor, err := tx.Inodes.Get(a.donor.Ino)
	switch groups := a.donor.AllGroups(); {
	case err != nil:
		return err
	case a.ctx.Err() != nil || !a.isOf(n):
		return ErrChanged
	case v.Cluster.Losses(groups) != f.losses || donor.Generation != a.donor.Generation:
		return errHarmed
	case v.Cluster.Tolerance(groups, tx.Now) < v.wantedTolerance(n, donor, tx.Now), v.Cluster.HasPartialCopies(groups, a.epochs):
		// A server that has missed some writes is soon healed. One that stays away is left out of the next attempt.
		if tx.Now.Sub(tx.Began) > txn.MaxWait {
			return errHarmed
		}
		return txn.RetryAfter(nil, pollTime/4)
	}
	if err := v.checkQuota(tx, n, donor.Layout); err != nil {
		return err
	}
	f.describe(donor)
	donor.Layout.Durable, donor.Writing, donor.Replaced = n.Layout.Durable, wire.Writing_WRITING_NONE, true
	tx.NoteWritten(donor)
	v.Quotas.Grants.Swapped(tx.Tx, n, donor)
	if err := tx.Exchange(n, donor); err != nil {
		return err
	}
	tx.OnCommit(func() { v.current = nil })
	if n.Parity != nil {
		return nil
	}
	// A step that was given up and taken again may still be running, and must not undo a program's write.
	return tx.FenceWrites(n)
}

// wantedTolerance returns how many servers the new objects must survive the loss of before the old ones go.
// Copies need not be safer than what they replace is at this moment.
func (v *conversion) wantedTolerance(n, donor *wire.Inode, now time.Time) int {
	if donor.Parity != nil {
		return donor.Scheme().Redundant
	}
	width, _ := v.Cluster.Width(donor.InPool())
	return max(0, min(int(donor.Layout.Copies)-1, width-1, v.Cluster.Tolerance(n.Groups, now)))
}
