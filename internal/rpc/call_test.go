package rpc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/wire"
)

// split cuts b into pieces of up to longest bytes, some of them empty.
func split(rng *rand.Rand, b []byte, longest int) [][]byte {
	var pieces [][]byte
	for len(b) > 0 {
		n := min(rng.IntN(longest+1), len(b))
		pieces, b = append(pieces, b[:n:n]), b[n:]
	}
	return pieces
}

func TestPayloadsArriveWholeHoweverTheyAreCut(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	source := rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)})
	rng := rand.New(source)
	r := newRig(false).start(t)
	for _, useTLS := range []bool{false, true} {
		e := r.endpoint()
		e.TLS = useTLS
		p := pool(t, e)
		for _, size := range []int{0, 1, 4096, readAhead - prefixSize, readAhead, 100_000, wire.MaxPayload} {
			for _, longest := range []int{40, 2 * tinyPiece, 64 << 10, 2 * wire.MaxPayload} {
				want, got := make([]byte, size), make([]byte, size)
				_, _ = source.Read(want)
				out, in := split(rng, want, longest), split(rng, got, longest)
				_, err := call(t.Context(), p, mirror, &wire.Empty{}, out, func(*wire.Empty, int) ([][]byte, error) { return in, nil })
				check(t, err)
				// Joining the pieces shows that the callers' slices are intact, too.
				if !bytes.Equal(slices.Concat(in...), want) || !bytes.Equal(slices.Concat(out...), got) {
					t.Fatalf("TLS %v: %d bytes in pieces of up to %d came back changed", useTLS, size, longest)
				}
			}
		}
		if len(p.links) != 1 {
			t.Errorf("one caller used %d connections", len(p.links))
		}
	}
}

func TestErrorsCrossWithTheirCode(t *testing.T) {
	failures := []error{
		fmt.Errorf("open: %w", syscall.ENOENT), wire.Failf(wire.CodeStaleMap, "stale"), wire.Failf(wire.CodeUnavailable, "busy"),
		errors.New("no code"), syscall.ECONNRESET, &wire.Error{Message: "code 0"},
	}
	codes := []wire.Code{2, wire.CodeStaleMap, wire.CodeUnavailable, 5, 104, 5}
	r := newRig(false)
	Handle(r.Server, custom, func(_ context.Context, x *wire.Xattr) (*wire.Xattr, error) { return x, failures[x.Name[0]] })
	p := pool(t, r.start(t).endpoint())
	for i, sent := range failures {
		_, err := Call(t.Context(), p, custom, &wire.Xattr{Name: []byte{byte(i)}})
		if wire.CodeOf(err) != codes[i] || err.Error() != sent.Error() ||
			Temporary(err) != (codes[i] == wire.CodeUnavailable) || errors.Is(err, fs.ErrNotExist) != (i == 0) {
			t.Errorf("%v arrived as %v, code %d", sent, err, wire.CodeOf(err))
		}
	}
}

func TestFailedRequestsLeaveTheConnectionUsable(t *testing.T) {
	r := newRig(false)
	Handle(r.Server, custom, func(context.Context, *wire.Xattr) (*wire.Xattr, error) {
		return &wire.Xattr{Value: make([]byte, wire.MaxHeader)}, nil
	})
	p := pool(t, r.start(t).endpoint())
	check(t, ping(p))
	first := p.idle[0]
	expect := func(err error, text string) {
		t.Helper()
		if err == nil || Temporary(err) || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
		if check(t, ping(p)); p.idle[0] != first {
			t.Errorf("%s: the connection was replaced", text)
		}
	}
	ctx, empty, payload := t.Context(), &wire.Empty{}, [][]byte{make([]byte, 100_000)}

	_, err := Send(ctx, p, wire.Method[*wire.Empty, *wire.Empty]{Op: 999}, empty, payload)
	expect(err, "does not know request 999")
	_, err = Send(ctx, p, mirror, empty, [][]byte{make([]byte, wire.MaxPayload), {0}})
	expect(err, "past the limits")
	_, err = Call(ctx, p, echo, &wire.Xattr{Value: make([]byte, wire.MaxHeader)})
	expect(err, "past the limits")
	_, err = Call(ctx, p, custom, &wire.Xattr{})
	expect(err, "cannot reply")
	_, err = call(ctx, p, mirror, empty, payload, func(*wire.Empty, int) ([][]byte, error) { return nil, errors.New("unwanted") })
	expect(err, "unwanted")
	_, err = Receive(ctx, p, mirror, empty, func(*wire.Empty, int) ([][]byte, error) { return payload, nil })
	expect(err, "0 bytes where 100000 were due")
}

func TestReplyCutShortIsTemporary(t *testing.T) {
	addr := fake(t, func(socket net.Conn) {
		c, err := greetClient(socket, ServerConfig{Key: testKey})
		if err != nil {
			return
		}
		_, _ = c.readPrefix()
		partial := make([]byte, 50_000)
		prefix{payload: 100_000}.put(partial)
		_, _ = socket.Write(partial)
	})
	_, err := Receive(t.Context(), pool(t, Endpoint{Addr: addr, Key: testKey}), mirror, &wire.Empty{},
		func(_ *wire.Empty, size int) ([][]byte, error) { return [][]byte{make([]byte, size)}, nil })
	wantTemporary(t, err, "closed the connection")
}

func BenchmarkReceive(b *testing.B) {
	for _, size := range []int{0, 4 << 10, 1 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			r, data, into := newRig(false), make([]byte, size), [][]byte{make([]byte, size)}
			HandlePayload(r.Server, custom, func(_ context.Context, x *wire.Xattr, p *Payload) (*wire.Xattr, error) {
				p.Append(data)
				return x, nil
			})
			p, req := pool(b, r.start(b).endpoint()), &wire.Xattr{}
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Receive(context.Background(), p, custom, req, func(*wire.Xattr, int) ([][]byte, error) { return into, nil }); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
