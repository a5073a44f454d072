package data

import (
	"context"
	"errors"
	"iter"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/wire"
)

// A keyed is a fake with a user key, whose capability is renewed by each commit, and whose
// I/O server is away until a given time.
type keyed struct {
	*fake
	*fakeObject
	back time.Time
	// issued has the time at which each commit was first seen, after that of the open.
	issued []time.Time
}

func (k *keyed) Access() (uint64, *wire.Inode, []*wire.Capability) {
	if len(k.issued) <= len(k.commits) {
		k.issued = append(k.issued, time.Now())
	}
	return 0, k.meta, []*wire.Capability{{Expires: k.issued[len(k.issued)-1].Add(wire.CapabilityLife).UnixNano()}}
}

func (k *keyed) Write(ctx context.Context, f objects.File, segments iter.Seq[split.Segment], stamp int64) ([]objects.State, error) {
	if time.Sleep(time.Until(k.back)); time.Now().UnixNano() > f.Capabilities[0].Expires {
		return nil, syscall.EACCES
	}
	return k.fakeObject.Write(ctx, f, segments, stamp)
}

func TestAWriteOutlastsItsCapability(t *testing.T) {
	withFile(t, false, func(t *testing.T, f *fake) {
		k := &keyed{fake: f, fakeObject: &f.object, back: time.Now().Add(2 * wire.CapabilityLife)}
		f.inode, f.client.Objects = k, k
		f.write(t, "patient", 0)
		f.Writer.SendOpen()
		f.client.Monitor.Unlocked(func() { time.Sleep(time.Until(k.back)) })
		check(t, errors.Join(f.Writer.Save(t.Context(), f.session), f.failure))
		f.wantContent(t, "patient")

		f.object.writeErr = syscall.EACCES
		f.write(t, "refused", 0)
		if err := f.Writer.Save(t.Context(), f.session); !errors.Is(err, ErrFailedWrites) || !errors.Is(f.failure, syscall.EACCES) {
			t.Errorf("a write that is refused with a new capability gave %v, and reported %v", err, f.failure)
		}
	})
}
