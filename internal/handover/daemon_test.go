package handover

import (
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
)

const socketVariable = "PFS_TEST_DAEMON_SOCKET"

func TestOnlyTheDaemonsPidNamespaceMayAsk(t *testing.T) {
	if socket := os.Getenv(socketVariable); socket != "" {
		askAndPrintRefusal(t, socket)
		return
	}
	testenv.Root(t)
	var d Daemon
	expect.NoError(t, d.open(Device{}))
	defer d.Close()
	go func() { (<-d.Demands()).Refuse(syscall.EAGAIN) }()
	for _, c := range []struct {
		flags uintptr
		says  string
	}{{syscall.CLONE_NEWPID, "pid namespace"}, {0, syscall.EAGAIN.Error()}} {
		asker := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", t.Name())
		asker.Env = append(os.Environ(), socketVariable+"="+d.listener.Addr().String())
		asker.SysProcAttr = &syscall.SysProcAttr{Cloneflags: c.flags}
		output, err := asker.CombinedOutput()
		expect.NoError(t, err)
		expect.Text(t, string(output), c.says)
	}
}

// askAndPrintRefusal leaves out the checks that a caller makes itself.
func askAndPrintRefusal(t *testing.T, socket string) {
	conn, err := net.DialUnix(network, nil, &net.UnixAddr{Name: socket})
	expect.NoError(t, err)
	expect.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = receive(conn, &ledger.Greeting{})
	expect.NoError(t, err)
	_, err = (&Predecessor{conn: conn}).Demand(t.Context())
	t.Log(err)
}
