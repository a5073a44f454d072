package handover

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/wire"
)

// patience bounds each wait for a message that takes no work.
const patience = 5 * time.Second

// A Daemon is this process as the daemon of a mount, which it may serve more than once.
type Daemon struct {
	// Arguments are the flags with which another would do the same, and last the mount point.
	Arguments []string
	// Background is set if nobody waits for this process, and Restarted if a guard has started it.
	Background, Restarted bool
	// TakesOver is set while another daemon stands by to go on, so that this one must not if anything would be lost.
	TakesOver bool
	// HasServers is set if the cluster runs in this process.
	HasServers bool
	// Restart is set if the guard is to start another when this one dies. That one writes to Log, which may be nil.
	Restart bool
	Log     *os.File

	listen   sync.Once
	listener *net.UnixListener
	demands  chan *Demand
}

// Attach guards an estate that is about to be served, and lets other processes ask for it. The
// mount works in spite of an error.
func (d *Daemon) Attach(e *Estate, device Device) (err error) {
	d.listen.Do(func() { err = d.open(device) })
	if d.Restart {
		return errors.Join(err, e.GuardToRestart(d.Arguments, d.Log))
	}
	return errors.Join(err, e.GuardToAbort())
}

// socketPrefix begins the name of a daemon's socket. Anybody may take any such name, so the rest
// is random, and a caller checks whose socket it is.
func socketPrefix(device Device) string { return fmt.Sprintf("@pfsmount/%s/", device) }

func (d *Daemon) open(device Device) (err error) {
	greeting := &ledger.Greeting{Version: ledger.Version, Background: d.Background, Restarted: d.Restarted, Program: ownProgram()}
	greeting.PidNamespace, greeting.MountNamespace = ownNamespace("pid"), ownNamespace("mnt")
	for _, arg := range d.Arguments {
		greeting.Arguments = append(greeting.Arguments, []byte(arg))
	}
	if d.listener, err = net.ListenUnix(network, &net.UnixAddr{Name: socketPrefix(device) + rand.Text()}); err != nil {
		return err
	}
	d.demands = make(chan *Demand)
	go func() {
		for {
			conn, err := d.listener.AcceptUnix()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(guardPause) // there may be descriptors to spare by then
			default:
				d.greet(conn, greeting)
			}
		}
	}()
	return nil
}

func ownProgram() *ledger.Program {
	path, _ := os.Executable() // without these, the daemon never counts as outdated
	var file unix.Stat_t
	_ = unix.Stat("/proc/self/exe", &file)
	return &ledger.Program{Path: []byte(path), Device: file.Dev, Inode: file.Ino}
}

func ownNamespace(kind string) uint64 {
	var file unix.Stat_t
	_ = unix.Stat("/proc/self/ns/"+kind, &file) // a kernel with no such namespaces leaves 0 for all
	return file.Ino
}

// greet does not wait for anybody.
func (d *Daemon) greet(conn *net.UnixConn, greeting *ledger.Greeting) {
	peer, err := peerOf(conn)
	if err != nil || peer.Uid != 0 && int(peer.Uid) != os.Geteuid() {
		conn.Close()
		return
	}
	// A container may share the network, and its root is not to have the mount or its key.
	stranger := checkSamePidNamespace(int(peer.Pid))
	go func() {
		err := send(conn, greeting)
		if err == nil {
			_, err = receive(conn, &ledger.Demand{})
		}
		switch demand := (&Demand{conn: conn, pid: int(peer.Pid)}); {
		case err != nil:
			conn.Close()
		case stranger != nil:
			demand.Refuse(stranger)
		default:
			d.demands <- demand
		}
	}()
}

// checkSamePidNamespace goes by how many pids a process has, since only root may read which namespace another user's is in.
// A process that has a pid here is in this namespace or below it.
func checkSamePidNamespace(pid int) error {
	depth := func(p procfs.Proc, err error) int {
		if err != nil {
			return 0
		}
		status, _ := p.NewStatus() // it then has no pids
		return len(status.NSpids)
	}
	if own := depth(procfs.Self()); own == 0 || depth(procfs.NewProc(pid)) != own {
		return wire.Errorf(syscall.EPERM, "the mount's daemon does not see this process in its own pid namespace")
	}
	return nil
}

// Demands yields each process that wants to take over. It follows Attach.
func (d *Daemon) Demands() <-chan *Demand { return d.demands }

// Close lets no more processes ask.
func (d *Daemon) Close() {
	if d.listener != nil {
		d.listener.Close()
	}
}

// A Demand is another process's wish to take over. It must be refused or granted.
type Demand struct {
	conn *net.UnixConn
	pid  int
}

// Refuse says why the daemon goes on. With EAGAIN the other may ask again.
func (d *Demand) Refuse(why error) {
	_ = send(d.conn, &ledger.Grant{Refusal: ledger.FailureOf(why)}) // it may have gone
	d.conn.Close()
}

// Grant hands over an estate, and returns once the other has taken the mount or has failed to. It
// kills one that has done neither in time.
func (d *Demand) Grant(e *Estate, limit time.Duration) {
	defer d.conn.Close()
	// A handle to the process, taken while it waits, can't come to stand for another.
	process, _ := os.FindProcess(d.pid) // it never fails on Linux
	defer process.Release()             //nolint:errcheck // Nor does this.
	if d.conn.SetDeadline(time.Now().Add(limit)) != nil || send(d.conn, &ledger.Grant{Granted: true, Generation: e.Generation}, e.files()...) != nil {
		return
	}
	if _, _, err := Receive(d.conn); !errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	// After a later claim it can't commit any more.
	if _, err := claim(e.Baton, e.Generation); err == nil {
		_ = process.Signal(syscall.SIGKILL) // it may be root's, and then ends when it finds that out
	}
}
