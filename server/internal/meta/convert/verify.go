package convert

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/blocksum"
)

// A newObject is one of a donor's.
type newObject struct {
	*wire.Object
	conversion *conversion
	mapVersion uint64
}

// eachObject works on all of the donor's objects at once, and repeats work that fails for a while.
func (v *conversion) eachObject(ctx context.Context, a *attempt, work func(context.Context, newObject) error) error {
	var mapVersion uint64
	v.locked(func() { mapVersion = v.Files.Cluster.Super().MapVersion })
	donor, err := objects.FileOf(a.donor, 0, mapVersion)
	if err != nil {
		return err
	}
	calls, ctx := errgroup.WithContext(ctx)
	for index := range a.donor.AllGroups() {
		o := newObject{donor.Object(index), v, mapVersion}
		calls.Go(func() error { return persist(ctx, func() error { return unlessFinal(work(ctx, o)) }) })
	}
	return calls.Wait()
}

// readBack syncs the object, and has its server read some pages while later ones are still being written.
// They then leave its memory, so that a large file pushes no other out of that.
func (o newObject) readBack(ctx context.Context, from, to int64) error {
	state, err := o.sync(ctx)
	for off := from; err == nil && off < min(to, state.Length); {
		_, off, err = o.digest(ctx, off, true)
	}
	return err
}

// verify syncs the whole object, and has its server read what has not been read back yet.
// It must have just the blocks that were written.
func (o newObject) verify(ctx context.Context, readUpTo int64, written uint64) (*wire.ObjectState, error) {
	state, err := o.sync(ctx)
	if err != nil {
		return nil, err
	}
	var stored uint64
	for off := int64(0); off < state.Length; {
		d, next, err := o.digest(ctx, off, off >= readUpTo)
		if err != nil {
			return nil, err
		}
		if d.Length != state.Length {
			return nil, errHarmed
		}
		for i, sum := range d.Sums {
			stored += blocksum.Fingerprint(off+int64(i)*blocksum.Size, sum)
		}
		off = next
	}
	if stored != written {
		return nil, errHarmed
	}
	return state, nil
}

func (o newObject) sync(ctx context.Context) (*wire.ObjectState, error) {
	return o.conversion.Objects.SyncObject(ctx, o.mapVersion, o.Object)
}

// digest fails unless a page is whole. next is the next one that may have data.
func (o newObject) digest(ctx context.Context, off int64, read bool) (d *wire.Digest, next int64, err error) {
	if read {
		d, err = o.conversion.Objects.ReadBack(ctx, o.mapVersion, o.Object, off)
	} else {
		d, err = o.conversion.Objects.DigestPage(ctx, o.mapVersion, o.Object, off, false)
	}
	if err != nil {
		return nil, 0, err
	}
	if d.Unknown != "" || len(d.Lost)+len(d.Bad)+len(d.Guessed) > 0 {
		return nil, 0, errHarmed
	}
	o.conversion.progress.Add(1)
	return d, max(d.Next, off+objects.PageSize), nil
}
