package pgtest

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pfs/pfs/internal/testenv"
)

// A Server is one PostgreSQL server, which keeps its port when it starts again.
type Server struct {
	pair     *Pair
	name     string
	port     int
	settings []string

	current, next *run
}

func (p *Pair) newServer(name string) *Server {
	port, release := testenv.ReservePort(p.t)
	s := &Server{pair: p, name: name, port: port}
	p.t.Cleanup(func() {
		s.current.end()
		s.next.end()
		release()
		if p.t.Failed() {
			p.t.Logf("log of the database's %s:\n%s", name, s.log())
		}
	})
	return s
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return fmt.Sprint("127.0.0.1:", s.port) }

func (s *Server) logPath() string { return filepath.Join(s.pair.dir, s.name+".log") }

// log returns the end of what the server has printed.
func (s *Server) log() []byte {
	text, _ := os.ReadFile(s.logPath()) // missing if it never started
	return text[max(0, len(text)-4096):]
}

func unprivileged() *syscall.SysProcAttr {
	if os.Geteuid() != 0 {
		return &syscall.SysProcAttr{}
	}
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
}

// A run is one life of a server. Its process waits for a line before it becomes the server.
type run struct {
	cmd    *exec.Cmd
	cue    io.WriteCloser
	exited chan struct{}
}

func (s *Server) prepare() *run {
	p := s.pair
	p.t.Helper()
	args := []string{
		"sh", "-c", `read -r _ && exec "$@"`, "sh",
		filepath.Join(p.bin, "postgres"), "-D", s.name, "-h", "127.0.0.1", "-p", fmt.Sprint(s.port), "-k", "",
	}
	for _, setting := range append([]string{"fsync=" + p.fsync, "shared_buffers=32MB"}, s.settings...) {
		args = append(args, "-c", setting)
	}
	log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	p.check(err)
	defer log.Close()
	r, started := &run{cmd: p.command(args...), exited: make(chan struct{})}, make(chan error)
	r.cmd.Stderr, r.cmd.SysProcAttr.Pdeathsig = log, syscall.SIGQUIT
	r.cue, err = r.cmd.StdinPipe()
	p.check(err)
	go func() {
		// Pdeathsig comes when the parent thread ends, so keep that one.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(r.exited)
		err := r.cmd.Start()
		if started <- err; err == nil {
			_ = r.cmd.Wait() // a crash is what tests ask for
		}
	}()
	p.check(<-started)
	return r
}

func (r *run) end() {
	if r != nil {
		r.cue.Close()
		_ = r.cmd.Process.Signal(syscall.SIGQUIT) // it may have ended
		<-r.exited
	}
}

// Start returns once a server that has crashed answers again.
func (s *Server) Start() {
	p := s.pair
	p.t.Helper()
	s.current, s.next = s.next, nil
	_, err := io.WriteString(s.current.cue, "\n")
	p.check(err)
	for began := time.Now(); ; {
		err := s.with("postgres", func(context.Context, *pgx.Conn) error { return nil })
		if err == nil {
			return
		}
		select {
		case <-s.current.exited:
		case <-time.After(20 * time.Millisecond):
			if time.Since(began) < time.Minute {
				continue
			}
		}
		p.t.Fatalf("the database's %s did not start: %v", s.name, err)
	}
}

// Crash ends the server and all its processes at once, with no checkpoint.
func (s *Server) Crash() {
	s.pair.t.Helper()
	// A new process closes the test's open files. Later on that could wait for a
	// mount that waits for this server.
	s.next = s.prepare()
	s.current.end()
}

// FreezeReceiver stops the process with which a standby takes the primary's changes. Its
// connection stays open, so the primary takes the standby for a slow one.
func (s *Server) FreezeReceiver() (thaw func()) {
	p := s.pair
	p.t.Helper()
	pid, err := strconv.Atoi(s.Query("postgres", "SELECT pid::text FROM pg_stat_wal_receiver"))
	p.check(err)
	p.check(syscall.Kill(pid, syscall.SIGSTOP))
	thaw = sync.OnceFunc(func() { _ = syscall.Kill(pid, syscall.SIGCONT) }) // it may have ended
	p.t.Cleanup(thaw)
	return thaw
}
