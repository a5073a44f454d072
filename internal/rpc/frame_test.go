package rpc

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/wire"
)

func rawFrame(p prefix, body ...byte) []byte {
	b := make([]byte, prefixSize)
	p.put(b)
	return append(b, body...)
}

var malformed = map[string][]byte{
	"oversized header":  rawFrame(prefix{uint16(echo.Op), wire.MaxHeader + 1, 0}),
	"oversized payload": rawFrame(prefix{uint16(mirror.Op), 0, wire.MaxPayload + 1}),
	"all ones":          bytes.Repeat([]byte{0xff}, prefixSize),
	"bad header":        rawFrame(prefix{uint16(echo.Op), 2, 0}, 0x0a, 0x7f),
	"stray payload":     rawFrame(prefix{uint16(echo.Op), 0, 1}, 0),
}

func TestMalformedFrameClosesOnlyItsConnection(t *testing.T) {
	r := newRig(false).start(t)
	bystander := pool(t, r.endpoint())
	check(t, ping(bystander))
	for name, frame := range malformed {
		socket := dialRaw(t, r.addr)
		_, _, err := greetServer(socket, testKey, false, false)
		check(t, err)
		_, err = socket.Write(frame)
		check(t, err)
		if reply, err := io.ReadAll(socket); len(reply) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: got %q, %v", name, reply, err)
		}
		check(t, ping(bystander))
	}
}

func TestRequestWithoutAProofIsNotServed(t *testing.T) {
	r := newRig(false).start(t)
	for _, frame := range [][]byte{rawFrame(prefix{tag: uint16(block.Op)}), rawFrame(prefix{payload: maxGreeting + 1}), rawFrame(prefix{})} {
		socket := dialRaw(t, r.addr)
		_, err := socket.Write(slices.Concat([]byte(magic+"\x01\x00\x00"), frame, rawFrame(prefix{tag: uint16(block.Op)})))
		check(t, err)
		if _, err := io.ReadAll(socket); errors.Is(err, os.ErrDeadlineExceeded) || len(r.blocked) > 0 {
			t.Errorf("%x: the connection stayed open, or a handler ran", frame)
		}
	}
}

// FuzzFrames gives any bytes to each decoder: of requests, replies and greetings.
func FuzzFrames(f *testing.F) {
	for _, frame := range malformed {
		f.Add(frame)
	}
	f.Add(slices.Concat(
		rawFrame(prefix{uint16(echo.Op), 3, 0}, 0x0a, 1, 'a'), rawFrame(prefix{uint16(mirror.Op), 0, 2}, 1, 2), rawFrame(prefix{99, 1, 1}, 1, 2)))
	f.Add(rawFrame(prefix{0, 3, 2}, 0x0a, 1, 'a', 1, 2))
	r := newRig(false)
	delete(r.handlers, block.Op)
	f.Fuzz(func(t *testing.T, data []byte) {
		over := func(in []byte, out io.Writer) *conn {
			return newConn(struct {
				io.Reader
				io.Writer
			}{bytes.NewReader(in), out})
		}
		into := func(_ *wire.Xattr, size int) ([][]byte, error) { return [][]byte{make([]byte, size)}, nil }

		var replies bytes.Buffer
		answered := 0
		peer, _ := testKey.Admit(nil, testKey.Sign(clientProof), clientProof)
		from := &caller{Peer: peer, share: &share{}, ctx: t.Context()}
		for server := over(data, &replies); r.answer(server, from, &Payload{share: from.share}) == nil; {
			answered++
		}
		client := over(replies.Bytes(), io.Discard)
		for i := range answered + 1 {
			if _, broken := readReply(client, &wire.Xattr{}, into); (broken == nil) != (i < answered) {
				t.Fatalf("reply %d of %d: %v", i, answered, broken)
			}
		}

		_, _ = readReply(over(data, io.Discard), &wire.Xattr{}, into)

		h := handshake{conn: over(data, io.Discard), key: testKey}
		if h.hear(&wire.Hello{}, clientProof) == nil {
			t.Fatal("a hello passed without the key")
		}
	})
}
