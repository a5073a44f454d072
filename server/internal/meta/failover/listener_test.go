package failover

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestConnectionsReachOnlyATermThatIsHeld(t *testing.T) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	l := &standbyListener{listener: port}
	var serving sync.WaitGroup
	serving.Go(l.serve)
	defer serving.Wait()
	defer port.Close()
	answer := func() string {
		conn, err := net.Dial("tcp", port.Addr().String())
		expect.NoError(t, err)
		defer conn.Close()
		got, _ := io.ReadAll(conn) // a reset is no answer either
		return string(got)
	}
	expect.Equal(t, "the answer before any term", answer(), "")

	var deposed atomic.Bool
	for _, name := range []string{"first", "second"} {
		deposed.Store(false)
		term := newTermListener(port.Addr(), func() error {
			if deposed.Load() {
				return errors.New("deposed")
			}
			return nil
		})
		l.term.Store(term)
		serving.Go(func() {
			for conn, err := term.Accept(); err == nil; conn, err = term.Accept() {
				_, _ = conn.Write([]byte(name))
				conn.Close()
			}
		})
		expect.Equal(t, "the answer in a term", answer(), name)
		deposed.Store(true)
		expect.Equal(t, "the answer of a deposed server", answer(), "")
		term.Close()
	}
}
