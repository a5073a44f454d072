package convert

import (
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/meta/txn"
	"github.com/pfs/pfs/striping"
)

const (
	// A large file is copied in up to maxLanes ranges at once, in which each object has at least laneBytes.
	maxLanes, laneBytes = 8, 8 * objects.PageSize
	// pacedStep keeps the bursts of a conversion with a rate short. That has one lane.
	pacedStep = 2 * objects.PageSize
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
	donor, err := objects.FileOf(a.donor, 0, 0)
	if err != nil {
		return f, err
	}
	fingerprints, err := v.copyAll(a, donor.Map)
	if err != nil {
		return f, err
	}
	v.locked(func() {
		donor.MapVersion, f.losses = v.Files.Cluster.Super().MapVersion, v.Cluster.Losses(a.donor.AllGroups())
	})
	f.ends, f.used = make([]int64, len(fingerprints)), make([]int64, len(fingerprints))
	calls, ctx := errgroup.WithContext(a.ctx)
	for index, written := range fingerprints {
		calls.Go(func() error {
			return persist(ctx, func() error {
				state, err := v.verify(ctx, donor, index, written)
				f.ends[index], f.used[index] = state.Length, state.Used
				return unlessFinal(err)
			})
		})
	}
	return f, calls.Wait()
}

// unlessFinal makes the error of a server that has not answered in time a temporary one.
func unlessFinal(err error) error {
	if wire.CodeOf(err) == wire.Code(syscall.EIO) && !errors.Is(err, objects.ErrUnreadable) && !errors.Is(err, errHarmed) {
		return wire.Failf(wire.CodeUnavailable, "%v", err)
	}
	return err
}

// copyAll returns the fingerprint of what was written to each object.
func (v *conversion) copyAll(a *attempt, pattern striping.Map) ([]uint64, error) {
	var longest int64
	for index := range pattern.Objects() {
		longest = max(longest, pattern.ObjectSize(index, a.source.Size))
	}
	laneLength := max(laneBytes, ceilDiv(longest, maxLanes*objects.PageSize)*objects.PageSize)
	reach := laneLength // of one step
	if v.to.Rate > 0 {
		laneLength, reach = longest, pacedStep
	}
	var mu sync.Mutex
	fingerprints := make([]uint64, len(a.donor.AllGroups()))
	lanes, ctx := errgroup.WithContext(a.ctx)
	for start := int64(0); start < longest; start += laneLength {
		lanes.Go(func() error {
			turn := a.donor.Ino + uint64(start/laneLength)
			for off, end := start, min(start+laneLength, longest); off < end; {
				var reply *wire.StepReply
				began := time.Now()
				if err := persist(ctx, func() (err error) {
					turn++
					reply, err = v.step(ctx, turn, &wire.CopyStep{Source: a.source, Target: a.donor, Offset: off, End: min(end, off+reach)})
					return unlessFinal(err)
				}); err != nil {
					return err
				}
				mu.Lock()
				for index, sum := range reply.Fingerprints {
					fingerprints[index] += sum
				}
				mu.Unlock()
				v.pace(ctx, began, float64(a.source.Taken())*float64(min(reply.Next, end)-off)/float64(longest))
				off = reply.Next
			}
			return nil
		})
	}
	return fingerprints, lanes.Wait()
}

// pace waits until so many bytes have had their time, if the target has a rate.
func (v *conversion) pace(ctx context.Context, began time.Time, bytes float64) {
	if v.to.Rate == 0 {
		return
	}
	until := began.Add(time.Duration(bytes / float64(v.to.Rate) * float64(time.Second)))
	for !v.hurried.Load() && time.Now().Before(until) && txn.Sleep(ctx, nil, min(time.Until(until), pollTime/4)) == nil {
	}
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
	reply, err := v.Objects.CopyRange(ctx, mapVersion, group, step)
	if err == nil {
		v.progress.Add(1)
	}
	return reply, err
}

// verify syncs one of the donor's objects, and has its server read it all. It must have just the blocks that were written.
func (v *conversion) verify(ctx context.Context, donor objects.File, index int, written uint64) (objects.State, error) {
	states, err := v.Objects.Sync(ctx, donor, []int{index})
	if err != nil {
		return objects.State{}, err
	}
	var stored uint64
	for off := int64(0); off < states[0].Length; v.progress.Add(1) {
		d, err := v.Objects.DigestPage(ctx, donor.MapVersion, donor.Object(index), off, true)
		if err != nil {
			return objects.State{}, err
		}
		if d.Unknown != "" || d.Length != states[0].Length || len(d.Lost)+len(d.Bad)+len(d.Guessed) > 0 {
			return objects.State{}, errHarmed
		}
		for i, sum := range d.Sums {
			stored += blocksum.Fingerprint(off+int64(i)*blocksum.Size, sum)
		}
		off = max(d.Next, off+objects.PageSize)
	}
	if stored != written {
		return objects.State{}, errHarmed
	}
	return states[0], nil
}
