package faults

import (
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

// A proxy stands before a server, and can cut one process off from it. A cut
// link holds its bytes, as a network that drops packets does, and delivers them
// late unless it is reset first.
type proxy struct {
	addr, target string
	// received counts the bytes passed on to the server.
	received atomic.Int64
	// stopped counts the times that bytes were held back, or a link was refused.
	stopped atomic.Int64

	mu      sync.Mutex
	changed sync.Cond
	links   map[*link]bool // true if it is held
	cutOff  map[int]bool   // by process id
	refused map[int]bool   // likewise
}

type link struct{ caller, server net.Conn }

func (l *link) close() {
	l.caller.Close()
	l.server.Close()
}

// refuse answers the caller with a reset.
func (l *link) refuse() {
	_ = l.caller.(*net.TCPConn).SetLinger(0) // it may have been closed since
	l.close()
}

func newProxy(t *testing.T, target string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := &proxy{addr: listener.Addr().String(), target: target, links: map[*link]bool{}, cutOff: map[int]bool{}, refused: map[int]bool{}}
	p.changed.L = &p.mu
	var accepting, carrying sync.WaitGroup
	accepting.Go(func() {
		for caller, err := listener.Accept(); err == nil; caller, err = listener.Accept() {
			if l := p.connect(caller); l != nil {
				carrying.Go(func() { p.carry(l, l.caller, l.server) })
				carrying.Go(func() { p.carry(l, l.server, l.caller) })
			}
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		p.reset()
		carrying.Wait()
	})
	return p
}

func (p *proxy) connect(caller net.Conn) *link {
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		caller.Close()
		return nil
	}
	l := &link{caller, server}
	p.update(func() {
		if p.links[l] = len(madeBy(p.cutOff, l)) > 0; len(madeBy(p.refused, l)) > 0 {
			p.stopped.Add(1)
			l.refuse()
		}
	})
	return l
}

func (p *proxy) carry(l *link, from, to net.Conn) {
	defer p.update(func() {
		l.close()
		delete(p.links, l)
	})
	for buf := make([]byte, 64<<10); ; {
		n, err := from.Read(buf)
		p.mu.Lock()
		for p.links[l] {
			p.stopped.Add(1)
			p.changed.Wait()
		}
		p.mu.Unlock()
		if to == l.server {
			p.received.Add(int64(n))
		}
		if _, failed := to.Write(buf[:n]); err != nil || failed != nil {
			return
		}
	}
}

func (p *proxy) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

// cut holds the links of a process, and those that it makes, until reconnect is called.
func (p *proxy) cut(pid int) (reconnect func()) {
	p.update(func() {
		p.cutOff[pid] = true
		for _, l := range p.linksFrom(p.cutOff) {
			p.links[l] = true
		}
	})
	return func() {
		p.update(func() {
			delete(p.cutOff, pid)
			held := p.linksFrom(p.cutOff)
			for l := range p.links {
				p.links[l] = slices.Contains(held, l)
			}
		})
	}
}

// refuse resets the links of a process, and those that it makes, until reconnect is called.
func (p *proxy) refuse(pid int) (reconnect func()) {
	p.update(func() {
		p.refused[pid] = true
		for _, l := range p.linksFrom(p.refused) {
			l.refuse()
		}
	})
	return func() { p.update(func() { delete(p.refused, pid) }) }
}

// reset breaks every link.
func (p *proxy) reset() {
	p.update(func() {
		for l := range p.links {
			l.close()
		}
		clear(p.links)
	})
}

func (p *proxy) linksFrom(pids map[int]bool) []*link {
	return madeBy(pids, slices.Collect(maps.Keys(p.links))...)
}

// madeBy returns the links whose caller is one of some processes. It asks their sockets, because
// the kernel's table of all sockets is slow to read, and can miss one while others come and go.
func madeBy(pids map[int]bool, links ...*link) []*link {
	ports := map[[2]int]bool{}
	for pid := range pids {
		// A new connection moves to another descriptor once, which one look can miss.
		addPorts(ports, pid)
		addPorts(ports, pid)
	}
	return slices.DeleteFunc(links, func(l *link) bool {
		return !ports[[2]int{l.caller.RemoteAddr().(*net.TCPAddr).Port, l.caller.LocalAddr().(*net.TCPAddr).Port}]
	})
}

// addPorts adds those of each socket of a process.
func addPorts(ports map[[2]int]bool, pid int) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return // it has ended
	}
	defer unix.Close(process)
	entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	for _, entry := range entries {
		name, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%s", pid, entry.Name())) // it may have been closed since
		if fd, _ := strconv.Atoi(entry.Name()); strings.HasPrefix(name, "socket:") {
			ports[portsOf(process, fd)] = true
		}
	}
}

// portsOf returns the local and the remote port of another process's socket, or zeros.
func portsOf(process, fd int) (ports [2]int) {
	own, err := unix.PidfdGetfd(process, fd, 0)
	if err != nil {
		return ports
	}
	defer unix.Close(own)
	for i, ask := range []func(int) (unix.Sockaddr, error){unix.Getsockname, unix.Getpeername} {
		addr, _ := ask(own) // nil unless it is connected
		if tcp, ok := addr.(*unix.SockaddrInet4); ok {
			ports[i] = tcp.Port
		}
	}
	return ports
}
