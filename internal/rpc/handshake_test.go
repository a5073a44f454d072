package rpc

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/wire"
)

func wantRefused(t *testing.T, e Endpoint, text string) {
	t.Helper()
	err := ping(pool(t, e))
	if wire.CodeOf(err) != wire.CodeRefused || Temporary(err) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a refusal with %q", err, text)
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	newer := fake(t, func(socket net.Conn) {
		_, _ = io.WriteString(socket, magic+"\x02\x00\x00")
		_, _ = io.Copy(io.Discard, socket)
	})
	r := newRig(false).start(t)
	for text, change := range map[string]func(*Endpoint){
		"has another key":                          func(e *Endpoint) { e.Key = auth.Generate() },
		"is I/O server 2, not the metadata server": func(e *Endpoint) { e.Want = Identity{} },
		"is I/O server 2, not I/O server 3":        func(e *Endpoint) { e.Want.Server = 3 },
		"belongs to another cluster":               func(e *Endpoint) { e.Want.Cluster = "d" },
		"is not a pfs server":                      func(e *Endpoint) { e.Addr = web.Listener.Addr().String() },
		"speaks version 2":                         func(e *Endpoint) { e.Addr = newer },
		"is not an address":                        func(e *Endpoint) { e.Addr = "127.0.0.1" },
	} {
		for _, useTLS := range []bool{false, true} {
			e := r.endpoint()
			e.TLS = useTLS
			change(&e)
			wantRefused(t, e, text)
		}
	}
}

func TestEitherSideCanInsistOnTLS(t *testing.T) {
	for _, server := range []bool{false, true} {
		for _, client := range []bool{false, true} {
			e := newRig(server).start(t).endpoint()
			e.TLS, e.Want.Cluster = client, ""
			p := pool(t, e)
			id, _, err := p.Connect(t.Context())
			check(t, errors.Join(err, ping(p)))
			if secured := p.idle[0].plain == nil; id != testIdentity || secured != (server || client) {
				t.Errorf("server %v, client %v: reached %v with TLS %v", server, client, id, secured)
			}
		}
	}
}

func TestServerMustProveTheKeyToo(t *testing.T) {
	addr := fake(t, func(socket net.Conn) {
		mine, theirs, _ := exchangeOpenings(socket, false)
		h, _ := begin(socket, auth.Generate(), theirs, mine, serverTLS)
		_ = errors.Join(h.say(&wire.Challenge{}, ""), h.hear(&wire.Hello{}, ""), h.say(&wire.Welcome{}, serverProof))
	})
	wantRefused(t, Endpoint{Addr: addr, Key: testKey}, "has another key")
}

func TestProofIsVoidInAnotherTLSSession(t *testing.T) {
	r := newRig(true).start(t)
	back := dialRaw(t, r.addr)
	e := r.endpoint()
	e.TLS = true
	// A proxy that ends TLS on both sides, and passes every frame on unchanged.
	e.Addr = fake(t, func(front net.Conn) {
		_, _, _ = exchangeOpenings(front, true)
		_, _, _ = exchangeOpenings(back, true)
		client, _ := serverTLS(front)
		server, _ := clientTLS(back)
		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.Copy(client, server)
	})
	wantRefused(t, e, "has another key")
}

func TestSilentStrangerIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewServer(ServerConfig{Key: testKey})
		stranger, socket := net.Pipe()
		s.strangers <- struct{}{}
		go s.serve(socket)
		start := time.Now()
		_, err := io.Copy(io.Discard, stranger)
		if err != nil || time.Since(start) != handshakeTimeout {
			t.Errorf("dropped after %v: %v", time.Since(start), err)
		}
	})
}
