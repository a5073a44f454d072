package objects_test

import (
	"context"
	"errors"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

func TestWholeMapIsFetchedOnlyFromAServerThatKnowsNoOtherWay(t *testing.T) {
	for refusal, wantFetches := range map[error]int64{nil: 1, wire.Failf(wire.CodeRefused, "unknown request"): 2} {
		x := newFixture(t, 1, patience)
		since := func(context.Context, uint64) (*wire.ClusterMap, error) {
			return &wire.ClusterMap{Version: x.version.Load()}, refusal
		}
		x.Client = objects.New(objects.Config{Key: x.key, Cluster: "test", Timeout: patience, FetchMap: x.fetchMap, FetchMapSince: since})
		t.Cleanup(x.Close)
		f := x.file(basic)
		x.must(x.write(t.Context(), f, 0, []byte("old")))
		f.MapVersion = x.version.Add(1)
		x.must(x.write(t.Context(), f, 0, []byte("new")))
		if got := x.fetches.Load(); got != wantFetches {
			t.Errorf("with the refusal %v the whole map was fetched %d times, want %d", refusal, got, wantFetches)
		}
	}
}

func TestWaitsForASalvager(t *testing.T) {
	x := newFixture(t, 2, patience)
	x.salvager.Store(2)
	for _, s := range x.servers {
		s.before(func(context.Context, request) error {
			if x.salvager.Load() != 0 {
				t.Errorf("server %d was asked during the salvage", s.id)
			}
			return nil
		})
	}
	wait := x.writing(t.Context(), "data")
	eventually(t, "the map is fetched again", func() bool { return x.fetches.Load() > 1 })
	x.salvager.Store(0)
	x.version.Add(1)
	x.wrote(wait, "data")
}

func TestRequestFailsIfItsGroupLosesItsLastServer(t *testing.T) {
	x := newFixture(t, 1, patience)
	x.servers[0].before(func(context.Context, request) error {
		x.emptied.Store(true)
		x.version.Add(1)
		return wire.Failf(wire.CodeStaleMap, "the group has changed")
	})
	if _, err := x.write(t.Context(), x.file(basic), 0, []byte("x")); !errors.Is(err, syscall.EIO) {
		t.Errorf("got %v, want EIO", err)
	}
}

func TestErrorsNameTheirServerAndInodeOnce(t *testing.T) {
	x := newFixture(t, 1, patience)
	f := x.file(basic)
	f.Inode.ObjectsOf = wire.TaggedName(5, f.Inode.Ino)
	for message, want := range map[string]string{
		"the disk is full":                "inode 7: I/O server 1: the disk is full",
		"I/O server 2: the disk is full":  "inode 7: I/O server 2: the disk is full",
		"object 0 of inode 7: lost bytes": "I/O server 1: object 0 of inode 7: lost bytes",
	} {
		x.servers[0].before(func(context.Context, request) error { return wire.Errorf(syscall.ENOSPC, "%s", message) })
		if _, err := x.write(t.Context(), f, 0, []byte("x")); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestChangesCarryTheStoredSize(t *testing.T) {
	x := newFixture(t, 2, patience)
	f := x.file(layout.Layout{StripeCount: 2, StripeSize: 4096})
	f.StoredSize = 3*4096 + 10
	var requests atomic.Int32
	for i, want := range []int64{2 * 4096, 4096 + 10} {
		x.servers[i].before(func(_ context.Context, req request) error {
			if requests.Add(1); req.GetObject().Size != want {
				t.Errorf("object %d has the size %d in a %T, want %d", i, req.GetObject().Size, req, want)
			}
			return nil
		})
	}
	x.must(x.write(t.Context(), f, 4095, []byte("xy")))
	x.must(x.Space(t.Context(), f, objects.Space{Length: 8192, Reserve: true}))
	if requests.Load() != 4 {
		t.Errorf("the servers had %d requests, want 4", requests.Load())
	}
}
