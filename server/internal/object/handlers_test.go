package object

import (
	"math"
	"slices"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

func TestEveryMethod(t *testing.T) {
	r, a, o, ctx := running(t), access(1, 0), object(9), t.Context()
	must(t, r.write(a, o, "0123456789"))
	if got, err := r.read(a, o, &wire.Run{Offset: 1, Length: 2, Stride: 4, Count: 5}); err != nil || got != "12569" {
		t.Fatalf("read %q, error %v", got, err)
	}
	_, err := rpc.Call(ctx, r.pool, wire.Space, &wire.SpaceRequest{Access: a, Object: o, Offset: 2, Length: 3, Punch: true, Stamp: 44})
	must(t, err)
	for _, m := range []wire.Method[*wire.ObjectRequest, *wire.ObjectState]{wire.Stat, wire.Sync} {
		state, err := rpc.Call(ctx, r.pool, m, &wire.ObjectRequest{Access: a, Object: o})
		if err != nil || state.Length != 10 || state.Stamp != 44 {
			t.Fatalf("%s: %v, error %v", m.Name, state, err)
		}
	}
	if reply, err := rpc.Call(ctx, r.pool, wire.Seek, &wire.SeekRequest{Access: a, Object: o, Hole: true}); err != nil || reply.Offset != 10 {
		t.Fatalf("seek: %v, error %v", reply, err)
	}
	must(t, r.server.Close())
	must(t, r.start())
	r.want(o, "01\x00\x00\x0056789")
}

func TestBadRequests(t *testing.T) {
	const einval, efbig = wire.Code(syscall.EINVAL), wire.Code(syscall.EFBIG)
	r, a, o, ctx := running(t), access(1, 0), object(9), t.Context()
	for _, c := range []struct {
		runs []*wire.Run
		want wire.Code
	}{
		{[]*wire.Run{{Offset: -1, Length: 1, Count: 1}}, einval},
		{[]*wire.Run{{Length: -1, Count: 1}}, einval},
		{[]*wire.Run{{Length: 1, Count: -1}}, einval},
		{[]*wire.Run{{Count: wire.MaxPieces}, {Count: 1}}, einval},
		{[]*wire.Run{{Length: wire.MaxPayload, Count: 1}, {Length: 1, Count: 1}}, einval},
		{[]*wire.Run{{Length: 1 << 59, Count: 32}}, einval},
		{[]*wire.Run{{Offset: 9, Length: 1, Stride: -5, Count: 3}}, einval},
		{[]*wire.Run{{Length: 1, Stride: math.MinInt64, Count: 3}}, einval},
		{[]*wire.Run{{Length: 1, Stride: math.MaxInt64, Count: 3}}, efbig},
		{[]*wire.Run{{Offset: math.MaxInt64, Length: 1, Count: 1}}, efbig},
		{slices.Repeat([]*wire.Run{{}}, wire.MaxRuns+1), einval},
	} {
		_, err := r.read(a, o, c.runs...)
		wantCode(t, err, c.want)
		_, err = rpc.Call(ctx, r.pool, wire.Write, &wire.WriteRequest{Access: a, Object: o, Runs: c.runs})
		wantCode(t, err, c.want)
	}
	for _, bad := range []*wire.Object{nil, {Group: 1, End: -1}, {Group: 1, Cuts: []*wire.Cut{{Size: -1}}}} {
		wantCode(t, r.write(a, bad, "x"), einval)
	}
	_, err := rpc.Send(ctx, r.pool, wire.Write, &wire.WriteRequest{Access: a, Object: o, Runs: []*wire.Run{{Length: 2, Count: 1}}}, [][]byte{{1}})
	wantCode(t, err, einval)
	_, err = rpc.Call(ctx, r.pool, wire.Space, &wire.SpaceRequest{Access: a, Object: o, Offset: 1, Length: math.MaxInt64, Punch: true})
	wantCode(t, err, efbig)
	_, err = rpc.Call(ctx, r.pool, wire.Seek, &wire.SeekRequest{Access: a, Object: o, Offset: -1})
	wantCode(t, err, einval)
	r.want(o, "")
}

func TestServesOnlyItsGroups(t *testing.T) {
	r := running(t)
	wantCode(t, r.write(access(1, 0), &wire.Object{Group: 2}, "x"), wire.CodeStaleMap)
	wantCode(t, r.write(access(1, 0), &wire.Object{Group: 3}, "x"), wire.CodeStaleMap)
	wantCode(t, r.write(&wire.Access{GroupEpoch: 2}, object(1), "x"), wire.CodeStaleMap)
	wantCode(t, r.write(nil, object(1), "x"), wire.CodeStaleMap)
}

func TestLowerAttemptsAreRefused(t *testing.T) {
	r := running(t)
	_, err := r.read(access(1, 2), object(1))
	must(t, err)
	wantCode(t, r.write(access(1, 1), object(2), "late"), wire.CodeStaleAttempt)
	_, err = r.read(access(1, 1), object(1))
	must(t, err)
	must(t, r.write(access(2, 0), object(3), "of another session"))
	r.want(object(2), "")
}

func TestEvictedSessionIsFenced(t *testing.T) {
	r, o := running(t), object(1)
	must(t, r.write(access(1, 4), o, "first"))
	r.script(func(m *metaState) { m.version, m.sessions = 2, &wire.Sessions{Next: 3, Live: []uint64{2}} })
	must(t, r.write(&wire.Access{Session: 3, MapVersion: 2, GroupEpoch: 3}, o, "second"))
	wantCode(t, r.write(access(1, 4), o, "late"), wire.CodeSessionLost)
	r.want(o, "second")
}

func TestSessionIsFencedWithoutANewMap(t *testing.T) {
	r, o := running(t), object(1)
	must(t, r.write(access(1, 0), o, "first"))
	r.script(func(m *metaState) {
		m.version, m.sessions, m.sameGroups = 2, &wire.Sessions{Next: 3, Live: []uint64{2}}, true
	})
	must(t, r.write(&wire.Access{Session: 2, MapVersion: 2, GroupEpoch: 3}, o, "second"))
	wantCode(t, r.write(access(1, 0), o, "late"), wire.CodeSessionLost)
	r.want(o, "second")
}
