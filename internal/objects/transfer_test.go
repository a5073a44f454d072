package objects_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

func TestStridedListIsOneMessageForEachServer(t *testing.T) {
	x := newFixture(t, 4, patience)
	var segments []split.Segment
	for i := range int64(16384) {
		segments = append(segments, split.Segment{Offset: i * 8192, Buf: bytes.Repeat([]byte{1}, 1024)})
	}
	x.must(x.Read(t.Context(), x.file(layout.Layout{}), slices.Values(segments), 1<<30))
	if n := x.Messages(); n != 4 {
		t.Errorf("sent %d messages", n)
	}
}

// Each server's stripe unit takes several messages, and none is answered until
// every server has more than one.
func TestLargeCallKeepsEveryServerBusy(t *testing.T) {
	x := newFixture(t, 3, patience)
	var arrivals []<-chan struct{}
	for _, s := range x.servers {
		arrivals = append(arrivals, s.hang())
	}
	buf := make([]byte, wire.MaxPayload)
	var taken atomic.Int64
	endless := func(yield func(split.Segment) bool) {
		for yield(split.Segment{Offset: taken.Load() * wire.MaxPayload, Buf: buf}) {
			taken.Add(1)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	wait := background(func() ([]objects.State, error) {
		return x.Write(ctx, x.file(layout.Layout{StripeSize: 1 << 30}), endless, 0)
	})
	for _, arrived := range arrivals {
		eventually(t, "a server has two messages", func() bool { return len(arrived) >= 2 })
	}
	cancel()
	if err := wait(); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if n := taken.Load(); n > 50_000 {
		t.Errorf("took %d segments with no answer", n)
	}
}

func TestOverlappingMessagesGoInOrder(t *testing.T) {
	x := newFixture(t, 1, patience)
	var requests, inside atomic.Int64
	x.servers[0].before(func(context.Context, request) error {
		defer inside.Add(-1)
		if inside.Add(1) > 1 {
			t.Error("overlapping writes are in flight together")
		}
		// Turning the first away gives the later ones their chance to overtake it.
		if requests.Add(1) <= 4 {
			return wire.Failf(wire.CodeUnavailable, "not yet")
		}
		return nil
	})
	var segments []split.Segment
	for i := range byte(4) {
		segments = append(segments, split.Segment{Buf: bytes.Repeat([]byte{i}, 3<<20)})
	}
	f, got := x.file(layout.Layout{StripeSize: 4 << 20}), make([]byte, 3<<20)
	x.must(x.Write(t.Context(), f, slices.Values(segments), 0))
	x.must(x.read(t.Context(), f, 0, got))
	if !bytes.Equal(got, segments[3].Buf) {
		t.Error("the last write did not win")
	}
}

func TestManyMessagesRoundTrip(t *testing.T) {
	x := newFixture(t, 2, patience)
	f, want := x.file(layout.Layout{}), randomBytes(seeded(t), 33<<20+5)
	got := make([]byte, len(want))
	x.must(x.write(t.Context(), f, 12345, want))
	x.must(x.read(t.Context(), f, 12345, got))
	if !bytes.Equal(got, want) {
		t.Error("read other bytes than were written")
	}
}

func TestStateKeepsTheRestartCountOfTheEarliestWrite(t *testing.T) {
	x := newFixture(t, 1, patience)
	s := x.servers[0]
	s.before(func(context.Context, request) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.restarts++
		return nil
	})
	segments := []split.Segment{{Buf: make([]byte, 4<<20)}, {Offset: 5, Buf: make([]byte, 4<<20)}}
	states := x.must(x.Write(t.Context(), x.file(layout.Layout{StripeSize: 8 << 20}), slices.Values(segments), 99))
	if want := []objects.State{{Length: 4<<20 + 5, Stamp: 99, Losses: 1}}; !slices.Equal(states, want) {
		t.Errorf("got %v, want %v", states, want)
	}
}

func TestRequestDescribesItsObject(t *testing.T) {
	x := newFixture(t, 2, patience)
	f := x.file(layout.Layout{StripeSize: 4096})
	f.Inode.Generation, f.Ends = 5, []int64{11, 22}
	f.Inode.Cuts = []*wire.Cut{{Generation: 4, Size: 100}, {Generation: 5, Size: 3*4096 + 10}}
	want := &wire.ObjectRequest{
		Access: &wire.Access{Session: 3, MapVersion: 1, GroupEpoch: 1},
		Object: &wire.Object{Ino: 7, Index: 1, Group: 2, Generation: 5, End: 22, Cuts: []*wire.Cut{{Generation: 4}, {Generation: 5, Size: 4106}}},
	}
	x.servers[1].before(func(_ context.Context, got request) error {
		if !proto.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		return nil
	})
	if states := x.must(x.Sync(t.Context(), f, []int{1})); !slices.Equal(states, []objects.State{{Index: 1}}) {
		t.Errorf("got %v", states)
	}
}

func TestBadInputSendsNothing(t *testing.T) {
	x := newFixture(t, 2, patience)
	ctx, f, buf := t.Context(), x.file(layout.Layout{}), make([]byte, 2)
	check := func(want syscall.Errno, err error) {
		t.Helper()
		if !errors.Is(err, want) || x.Messages() != 0 {
			t.Errorf("got %v after %d messages, want %v", err, x.Messages(), want)
		}
	}
	_, err := x.Write(ctx, f, slices.Values([]split.Segment{{Buf: buf}, {Offset: 1 << 20, Buf: buf}, {Offset: -1}}), 0)
	check(syscall.EINVAL, err)
	_, err = x.read(ctx, f, -1, buf)
	check(syscall.EINVAL, err)
	_, err = x.write(ctx, f, wire.MaxFileSize-1, buf)
	check(syscall.EFBIG, err)
	_, err = x.Space(ctx, f, objects.Space{Offset: 1 << 62, Length: 1 << 62})
	check(syscall.EFBIG, err)
	_, err = x.Seek(ctx, f, -1, 5, true)
	check(syscall.EINVAL, err)
	f.Inode.Groups = f.Inode.Groups[:1]
	_, err = x.Stat(ctx, f)
	check(syscall.EIO, err)
}

func TestCancelEndsAStreamThatFillsNoMessage(t *testing.T) {
	x := newFixture(t, 1, patience)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	empty := func(yield func(split.Segment) bool) {
		for yield(split.Segment{}) {
			cancel()
		}
	}
	if _, err := x.Read(ctx, x.file(layout.Layout{}), empty, 10); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// The allocations include the server's.
func BenchmarkRead4K(b *testing.B) {
	x := newFixture(b, 4, patience)
	f, buf := x.file(layout.Layout{}), make([]byte, 4096)
	x.must(x.write(b.Context(), f, 0, buf))
	b.ReportAllocs()
	for b.Loop() {
		x.must(x.read(context.Background(), f, 0, buf))
	}
}
