package e2e

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/test/internal/cluster"
)

func frame(op wire.Op, header, payload uint32, body string) []byte {
	b := binary.LittleEndian.AppendUint16(nil, uint16(op))
	b = binary.LittleEndian.AppendUint32(b, header)
	return append(binary.LittleEndian.AppendUint32(b, payload), body...)
}

func dial(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// dialProved returns a connection on which the key has been proved, by relaying
// the handshake of a real client. If the server insists on TLS, what follows
// breaks a record of that, and not a frame.
func dialProved(t *testing.T, c *cluster.Cluster, server uint32, addr string) net.Conn {
	t.Helper()
	key, err := auth.Load(c.KeyFile)
	check(t, err)
	relay, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer relay.Close()
	pool := rpc.NewPool(rpc.Endpoint{Addr: relay.Addr().String(), Key: key, Want: rpc.Identity{Server: server}})
	var g errgroup.Group
	g.Go(func() error {
		defer pool.Close()
		_, _, err := pool.Connect(t.Context())
		return err
	})
	near, err := relay.Accept()
	check(t, err)
	defer near.Close()
	far := dial(t, addr)
	g.Go(func() error {
		_, _ = io.Copy(near, far) // until the deadline below
		return nil
	})
	for buf := make([]byte, 64*kib); ; {
		n, err := near.Read(buf)
		if err != nil {
			break
		}
		_, err = far.Write(buf[:n])
		check(t, err)
	}
	check(t, far.SetReadDeadline(time.Now()))
	check(t, g.Wait())
	return far
}

func wantClosedBy(t *testing.T, conn net.Conn, what string, data []byte) {
	t.Helper()
	check(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	_, _ = conn.Write(data) // the server need not read it all
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("%s left the connection to %s open", what, conn.RemoteAddr())
	}
}

func TestBadFrameClosesOnlyItsConnection(t *testing.T) {
	c, a, b := startTwo(t)
	f := open(t, a.Path("f"), os.O_CREATE|os.O_WRONLY)
	data := noise(8 * mib)
	writeAt(t, f, data[:4*mib], 0)
	check(t, f.Sync())

	for what, bad := range map[string][]byte{
		"an oversized header":          frame(wire.Read.Op, wire.MaxHeader+1, 0, ""),
		"an oversized payload":         frame(wire.Write.Op, 0, 1<<32-1, ""),
		"a header that is not decoded": frame(wire.Read.Op, 4, 0, "\xff\xff\xff\xff"),
		"a web request":                []byte("GET / HTTP/1.1\r\nHost: pfs\r\n\r\n"),
	} {
		for id, s := range []*cluster.Server{c.Meta, c.IO[0]} {
			wantClosedBy(t, dial(t, s.Addr), what+" in place of the handshake", bad)
			wantClosedBy(t, dialProved(t, c, uint32(id), s.Addr), what, bad)
		}
	}

	writeAt(t, f, data[4*mib:], 4*mib)
	check(t, f.Close())
	expect.File(t, b.Path("f"), data)
	for _, m := range []*cluster.Mount{a, b} {
		expect.Equal(t, "what the mount has printed", m.Output(), "Mounted the cluster at "+c.Addr+" on "+m.Dir+"\n")
	}
}
