package rpc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
)

// relayTo starts a relay that knows one server, and returns the endpoint of that server through it.
func relayTo(t *testing.T, target *rig, requireTLS bool) (*rig, Endpoint) {
	relay := newRig(requireTLS)
	HandleRelay(relay.Server, nil, func(_ context.Context, server uint32) (string, error) {
		if server != testIdentity.Server {
			return "", wire.Errorf(syscall.ENXIO, "no such server")
		}
		return target.addr, nil
	})
	e := target.endpoint()
	e.Relay = new(relay.start(t).endpoint())
	return relay, e
}

func TestRelayCarriesCallsWithAndWithoutTLS(t *testing.T) {
	for _, tls := range [][2]bool{{false, false}, {true, true}, {true, false}} {
		t.Run(fmt.Sprint(tls), func(t *testing.T) {
			target := newRig(tls[1]).start(t)
			relay, e := relayTo(t, target, tls[0])
			p, sent, got := pool(t, e), gen.Bytes(1, wire.MaxPayload), make([]byte, wire.MaxPayload)
			_, err := call(t.Context(), p, mirror, &wire.Empty{}, [][]byte{sent}, func(*wire.Empty, int) ([][]byte, error) { return [][]byte{got}, nil })
			if check(t, err); !bytes.Equal(got, sent) {
				t.Error("the payload has changed")
			}

			// The relay's own calls must not share a limit with those that it passes on.
			check(t, ping(pool(t, target.endpoint())))
			target.shares.mu.Lock()
			if n := len(target.shares.of); n != 2 {
				t.Errorf("the server counts %d clients", n)
			}
			target.shares.mu.Unlock()

			blocked := target.startBlocked(t.Context(), p)
			relay.Close()
			wantTemporary(t, <-blocked, "cannot reach")
		})
	}
}

func TestProbeTellsAUselessRelayFromAnAbsentServer(t *testing.T) {
	target := newRig(false).start(t)
	relay, e := relayTo(t, target, false)
	check(t, e.Probe(t.Context()))

	unknown, old := e, e
	unknown.Want.Server++
	old.Relay = new(target.endpoint())
	for name, useless := range map[string]Endpoint{"knows no such server": unknown, "can't relay": old} {
		if err := useless.Probe(t.Context()); !errors.Is(err, ErrNoRelay) {
			t.Errorf("a relay that %s gives %v", name, err)
		}
		wantTemporary(t, ping(pool(t, useless)), "the relay is of no use")
	}

	target.Close()
	wantTemporary(t, e.Probe(t.Context()), "cannot reach it either: connection refused")
	relay.Close()
	if err := e.Probe(t.Context()); !errors.Is(err, ErrNoRelay) {
		t.Errorf("a relay that is down gives %v", err)
	}
}
