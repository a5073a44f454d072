package convert

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/striping"
)

const (
	// maxLanes bounds the rows of a file that are being copied at once.
	maxLanes = 8
	// stepsPerServer leaves an I/O server room to rebuild beside its conversions.
	stepsPerServer = 2
)

// A filling describes the objects of a donor that is whole.
type filling struct {
	ends, used []int64
	// losses is that of their groups, from before they were synced.
	losses uint64
}

func (f filling) describe(donor *wire.Inode) {
	data := len(donor.Groups)
	if donor.Ends, donor.Used = slices.Clone(f.ends[:data]), slices.Clone(f.used[:data]); donor.Parity != nil {
		donor.Parity.Ends, donor.Parity.Used = f.ends[data:], f.used[data:]
	}
}

// fill copies the file into the donor, makes that durable and verifies it.
func (v *conversion) fill(a *attempt) (f filling, err error) {
	pattern, err := striping.New(a.donor.Layout.Value())
	if err != nil {
		return f, err
	}
	copied, err := v.copyAll(a, pattern)
	if err != nil {
		return f, err
	}
	v.locked(func() { f.losses = v.Cluster.Losses(a.donor.AllGroups()) })
	f.ends, f.used = make([]int64, len(copied.fingerprints)), make([]int64, len(copied.fingerprints))
	return f, v.eachObject(a.ctx, a, func(ctx context.Context, o newObject) error {
		state, err := o.verify(ctx, copied.readUpTo, copied.fingerprints[o.Index])
		f.ends[o.Index], f.used[o.Index] = state.GetLength(), state.GetUsed()
		return err
	})
}

// unlessFinal makes the error of a server that has not answered in time a temporary one.
func unlessFinal(err error) error {
	if wire.CodeOf(err) == wire.Code(syscall.EIO) && !errors.Is(err, objects.ErrUnreadable) && !errors.Is(err, errHarmed) {
		return wire.Failf(wire.CodeUnavailable, "%v", err)
	}
	return err
}

// copyAll has all rows copied, several at once.
func (v *conversion) copyAll(a *attempt, pattern striping.Map) (*rows, error) {
	todo := &rows{fingerprints: make([]uint64, len(a.donor.AllGroups()))}
	for index := range pattern.Objects() {
		todo.end = max(todo.end, pattern.ObjectSize(index, a.source.Size))
	}
	lanes, ctx := errgroup.WithContext(a.ctx)
	for range min(v.to.Pace.lanes(), ceilDiv(todo.end, objects.PageSize)) {
		lanes.Go(func() error { return v.copyRows(ctx, a, todo) })
	}
	return todo, lanes.Wait()
}

// copyRows has one row copied after another, until none is left. Now and then it has those that are done read back.
func (v *conversion) copyRows(ctx context.Context, a *attempt, todo *rows) error {
	for off, ok := todo.take(); ok; off, ok = todo.take() {
		var reply *wire.StepReply
		began, turn := time.Now(), a.donor.Ino+uint64(off/objects.PageSize)
		if err := persist(ctx, func() (err error) {
			turn++
			reply, err = v.step(ctx, turn, &wire.CopyStep{Source: a.source, Target: a.donor, Offset: off})
			return unlessFinal(err)
		}); err != nil {
			return err
		}
		a.copied.Add(reply.Bytes)
		if from, to := todo.done(off, reply); from < to {
			if err := v.eachObject(ctx, a, func(ctx context.Context, o newObject) error { return o.readBack(ctx, from, to) }); err != nil {
				return err
			}
		}
		if err := v.to.Pace.pay(ctx, began, reply.Bytes); err != nil {
			return err
		}
	}
	return nil
}

// step has one of the donor's servers take a step. They take turns.
func (v *conversion) step(ctx context.Context, turn uint64, step *wire.CopyStep) (*wire.StepReply, error) {
	groups := step.Target.AllGroups()
	group := groups[turn%uint64(len(groups))]
	var slots chan struct{}
	var mapVersion uint64
	v.locked(func() {
		if server := v.Cluster.Serving(group, time.Now()); server != 0 {
			if v.slots[server] == nil {
				v.slots[server] = make(chan struct{}, stepsPerServer)
			}
			slots, mapVersion = v.slots[server], v.Files.Cluster.Super().MapVersion
		}
	})
	if slots == nil {
		return nil, wire.Failf(wire.CodeUnavailable, "no I/O server serves group %d", group)
	}
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	reply, err := v.Objects.CopyRow(ctx, mapVersion, group, step)
	if err == nil {
		v.progress.Add(1)
	}
	return reply, err
}
