package faults

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// A proxy stands before a server, and can cut one process off from it. A cut
// link holds its bytes, as a network that drops packets does, and delivers them
// late unless it is reset first.
type proxy struct {
	addr, target string
	// received counts the bytes passed on to the server.
	received atomic.Int64

	mu      sync.Mutex
	changed sync.Cond
	links   map[*link]bool // true if it is held
	cutOff  map[int]bool   // by process id
}

type link struct{ caller, server net.Conn }

func (l *link) close() {
	l.caller.Close()
	l.server.Close()
}

func newProxy(t *testing.T, target string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := &proxy{addr: listener.Addr().String(), target: target, links: map[*link]bool{}, cutOff: map[int]bool{}}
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
	p.update(func() { p.links[l] = callersOf(p.cutOff)[port(l)] })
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
		callers := callersOf(p.cutOff)
		for l, held := range p.links {
			p.links[l] = held || callers[port(l)]
		}
	})
	return func() {
		p.update(func() {
			delete(p.cutOff, pid)
			callers := callersOf(p.cutOff)
			for l := range p.links {
				p.links[l] = callers[port(l)]
			}
		})
	}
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

// port returns the caller's port, as the kernel's table of sockets spells it.
func port(l *link) string { return fmt.Sprintf("%04X", l.caller.RemoteAddr().(*net.TCPAddr).Port) }

// callersOf returns the local ports of the sockets of some processes.
func callersOf(pids map[int]bool) map[string]bool {
	if len(pids) == 0 {
		return nil
	}
	open, ports := map[string]bool{}, map[string]bool{}
	for pid := range pids {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, fd := range descriptors {
			name, _ := os.Readlink(fd) // it may have been closed since
			open[name] = true
		}
	}
	table, _ := os.ReadFile("/proc/net/tcp")
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 9 && open["socket:["+fields[9]+"]"] {
			_, local, _ := strings.Cut(fields[1], ":")
			ports[local] = true
		}
	}
	return ports
}
