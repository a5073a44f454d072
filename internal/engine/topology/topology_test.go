package topology

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/striping"
)

// A fakeCluster has one group, whose primary has the number of the map's version.
type fakeCluster struct {
	Server      // for the methods that no test here comes to
	version     uint64
	maxFileSize int64
}

func (c *fakeCluster) Map(context.Context) (*wire.ClusterMap, error) {
	return &wire.ClusterMap{Version: c.version}, nil
}

func (c *fakeCluster) MapSince(ctx context.Context, _ uint64) (*wire.ClusterMap, error) {
	return c.Map(ctx)
}

func (c *fakeCluster) Status(context.Context) (*wire.StatusReply, error) {
	return &wire.StatusReply{Servers: []*wire.ServerStatus{{Disk: &wire.Disk{MaxFileSize: c.maxFileSize}}}}, nil
}

func (c *fakeCluster) Servers(_ context.Context, _ []uint32, version uint64) ([]layout.ServerID, error) {
	return []layout.ServerID{layout.ServerID(version)}, nil
}

// withMonitor runs test on a fake clock, with the mutex.
func withMonitor(t *testing.T, test func(*testing.T, *monitor.Monitor)) {
	synctest.Test(t, func(t *testing.T) {
		mon := monitor.New(time.Minute)
		mon.Lock()
		defer mon.Unlock()
		test(t, mon)
	})
}

func TestPrimariesAreNoOlderThanAsked(t *testing.T) {
	withMonitor(t, func(t *testing.T, mon *monitor.Monitor) {
		c := &fakeCluster{version: 1}
		v := NewView(mon, c, c)
		want := func(atLeast uint64, maxAge time.Duration, primary layout.ServerID) {
			t.Helper()
			if got, err := v.Primaries(t.Context(), []uint32{1}, atLeast, maxAge); err != nil || got[0] != primary {
				t.Errorf("at least version %d, and %v old: got %v and %v, want server %d", atLeast, maxAge, got, err, primary)
			}
		}
		want(0, time.Second, 1)
		c.version = 3
		want(0, time.Second, 1)
		want(2, time.Second, 2)
		time.Sleep(time.Second)
		want(0, time.Second, 3)
		c.version = 4
		want(0, 0, 4)
	})
}

func TestFitDropsAListWithAServerThatIsGone(t *testing.T) {
	left := []layout.ServerID{1, 2}
	if got := Fit(layout.Layout{Servers: []layout.ServerID{2, 1}}, left); !slices.Equal(got.Servers, []layout.ServerID{2, 1}) {
		t.Errorf("a whole list became %v", got)
	}
	if got := Fit(layout.Layout{Servers: []layout.ServerID{1, 2, 3}}, left); got.Servers != nil || got.StripeCount != 2 {
		t.Errorf("a list with a removed server became %v", got)
	}
}

func TestSizeLimitFollowsTheServers(t *testing.T) {
	withMonitor(t, func(t *testing.T, mon *monitor.Monitor) {
		shape, _ := layout.Layout{StripeSize: 1 << 20, StripeCount: 2}.Resolve(2)
		stripes, err := striping.New(shape)
		if err != nil {
			t.Fatal(err)
		}
		file, l := objects.File{Map: stripes}, NewSizeLimit(mon, &fakeCluster{maxFileSize: 1 << 30})
		if !l.Stale() || l.Refresh(t.Context()) != nil || l.Stale() {
			t.Fatal("the limit must be stale until it has been refreshed")
		}
		if err := l.Check(file, 2<<30); err != nil {
			t.Errorf("the largest file: %v", err)
		}
		if err := l.Check(file, 2<<30+1); !errors.Is(err, syscall.EFBIG) || !strings.Contains(err.Error(), "2147483648 bytes") {
			t.Errorf("one byte more: %v", err)
		}
		file.Ends = []int64{1<<30 + 1, 0}
		if err := l.Check(file, 2<<30+1); err != nil {
			t.Errorf("a file that is that long already: %v", err)
		}
		if time.Sleep(sizeLimitLifetime + 1); !l.Stale() {
			t.Error("the limit never goes stale")
		}
	})
}
