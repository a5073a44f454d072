package keys

import (
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

func connect(t *testing.T, addr string) net.Conn {
	socket := get(net.Dial("tcp", addr))(t)
	t.Cleanup(func() { socket.Close() })
	check(t, socket.SetDeadline(time.Now().Add(time.Minute)))
	return socket
}

func TestAConnectionThatProvesNothingIsDropped(t *testing.T) {
	r := newRig(t)
	for _, socket := range []net.Conn{connect(t, r.Addr), connect(t, r.clusterMap().Servers[0].Addr)} {
		if _, err := io.Copy(io.Discard, socket); err != nil && !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("the server kept it open: %v", err)
		}
	}
}

func TestAUserHasOnlySoManyConnections(t *testing.T) {
	r := newRig(t)
	server, greedy := r.clusterMap().Servers[0], r.issue(aliceUID)
	asks := func(p *rpc.Pool) error { return call(t, p, wire.Stat.Op, &wire.Empty{}) }
	for range wire.MaxUserConns {
		expect.Error(t, "within the limit", asks(r.pool(greedy, server)), syscall.EACCES)
	}
	if err := asks(r.pool(greedy, server)); err == nil || !strings.Contains(err.Error(), "too many connections") {
		t.Errorf("past the limit: %v", err)
	}
	expect.Error(t, "another user", asks(r.pool(r.issue(bobUID), server)), syscall.EACCES)
}

func TestAClientHasOnlySoMuchInFlight(t *testing.T) {
	r := newRig(t)
	server := r.clusterMap().Servers[0]
	// These wait at the server for a map that never comes, each with its buffer.
	req := &wire.ReadRequest{Access: &wire.Access{MapVersion: 1 << 60}, Object: &wire.Object{}, Runs: []*wire.Run{{Length: wire.MaxPayload, Count: 1}}}
	var calls sync.WaitGroup
	results := make([]error, 2*wire.MaxBytesInFlight/wire.MaxPayload)
	for i := range results {
		pool := r.pool(r.key, server)
		_, _, err := pool.Connect(t.Context())
		check(t, err)
		calls.Go(func() { results[i] = call(t, pool, wire.Read.Op, req) })
	}
	expect.Error(t, "another client meanwhile", call(t, r.pool(r.issue(bobUID), server), wire.Stat.Op, &wire.Empty{}), syscall.EACCES)
	calls.Wait()
	refused := 0
	for _, err := range results {
		if strings.Contains(err.Error(), "in flight") && rpc.Temporary(err) {
			refused++
		}
	}
	if refused == 0 || refused > len(results)/2+1 {
		t.Errorf("%d of %d requests were refused", refused, len(results))
	}
	check(t, r.admin.WriteFile(t.Context(), "/after", large, 0o644))
}

func TestASessionHasOnlySoManyLocks(t *testing.T) {
	r := newRig(t)
	s := r.session(r.key)
	lock := func(ino uint64) error {
		return call(t, s.pool, wire.SetLock.Op, &wire.LockRequest{Caller: s.caller(), Lock: &wire.Lock{Ino: ino, End: 9, Type: wire.LockType_LOCK_TYPE_READ}})
	}
	var heartbeat sync.WaitGroup
	heartbeat.Go(func() {
		for call(t, s.pool, wire.Poll.Op, &wire.PollRequest{Session: s.id}) == nil {
		}
	})
	t.Cleanup(heartbeat.Wait)
	for ino := range uint64(wire.MaxLocks) {
		check(t, lock(ino))
	}
	expect.Error(t, "one more", lock(wire.MaxLocks), syscall.ENOLCK)
	unlock := func(start, end uint64) error {
		return call(t, s.pool, wire.SetLock.Op, &wire.LockRequest{Caller: s.caller(), Lock: &wire.Lock{Start: start, End: end}})
	}
	expect.Error(t, "an unlock that makes two of one", unlock(4, 5), syscall.ENOLCK)
	check(t, unlock(0, 5))
}
