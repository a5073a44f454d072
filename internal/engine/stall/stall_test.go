package stall

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/objects"
)

const timeout = time.Minute

// A recalledFile is being released, and its second page is out of reach.
type recalledFile struct {
	cutOff    []uint32
	abandoned bool
}

var firstPage, secondPage = extent.Between(0, 4096), extent.Between(4096, 8192)

func (*recalledFile) Releasing() bool            { return true }
func (*recalledFile) Stalled(s extent.Span) bool { return s.Overlaps(secondPage) }
func (f *recalledFile) CutOff() []uint32         { return f.cutOff }
func (f *recalledFile) AbandonChanges([]uint32)  { f.abandoned = true }

// failAfter returns a read that waits for a server in vain.
func failAfter(wait time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
			return syscall.EIO
		}
	}
}

func TestRecallStopsOnlyWhatIsOutOfReach(t *testing.T) {
	for name, c := range map[string]struct {
		pages     extent.Span
		cutOff    []uint32
		want      error
		abandoned bool
	}{
		"a stalled read": {pages: secondPage, want: ErrSteppedAside},
		"a slow read":    {pages: firstPage, want: syscall.EIO},
		"a cut":          {pages: firstPage, cutOff: []uint32{2}, want: syscall.EIO, abandoned: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			mon, file := monitor.New(timeout), &recalledFile{cutOff: c.cutOff}
			mon.Lock()
			defer mon.Unlock()
			var reads Reads
			defer reads.UnblockRecall(mon, file)()
			err := reads.Run(t.Context(), c.pages, func(ctx context.Context) (err error) {
				mon.Unlocked(func() { err = failAfter(timeout)(ctx) })
				return err
			})
			if !errors.Is(err, c.want) || file.abandoned != c.abandoned {
				t.Errorf("%s: the read gave %v, and writes were abandoned: %v", name, err, file.abandoned)
			}
		})
	}
}

func TestKernelsSecondTryDoesNotWaitAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads PageReads
		for i, step := range []struct {
			pages extent.Span
			waits time.Duration
		}{{secondPage, timeout}, {secondPage, objects.LastChance(timeout)}, {firstPage, timeout}} {
			began := time.Now()
			if err := reads.Run(t.Context(), timeout, step.pages, failAfter(timeout)); !errors.Is(err, syscall.EIO) || time.Since(began) != step.waits {
				t.Errorf("read %d gave %v after %v, want EIO after %v", i+1, err, time.Since(began), step.waits)
			}
		}
	})
}
