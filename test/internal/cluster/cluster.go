// Package cluster runs real pfsd and pfsmount processes for tests and benchmarks.
//
//	c := cluster.Start(t, cluster.Config{Servers: 4})
//	a, b := c.Mount(), c.Mount("--timeout", "5s")
//	err := os.WriteFile(a.Path("f"), data, 0o644)
//	c.IO[0].Kill()
//	c.IO[0].Start()
//
// The commands are built once for each test binary, with the race detector if it
// has that. A race or a panic in any of them fails the test, and a failed test
// prints their logs. No process or mount outlives the test, even if it hangs or
// its binary is killed.
//
// Tests may run in parallel, with one trap. A new process briefly shares every
// open file of the test binary, and then closes it. So a file's last close may
// come a moment late, and while a file is open on a frozen mount, no test can
// start a process. A test that runs [Apart] is clear of that.
package cluster

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/testenv"
)

// Config describes a cluster.
type Config struct {
	// Servers is the number of I/O servers.
	Servers int
	// SessionTimeout is at least 2 s. Zero leaves pfsd its default.
	SessionTimeout time.Duration
}

// A Cluster is a metadata server, I/O servers and their mounts.
type Cluster struct {
	*Sandbox
	// Addr is the metadata server's.
	Addr    string
	KeyFile string
	Meta    *Server
	// IO has the server with id 1 first, if they were started in order.
	IO []*Server

	mounts int
}

// A Server is a pfsd, which keeps its folder and address when it starts again.
type Server struct {
	*Process
	Dir, Addr string
}

// A Mount is a pfsmount.
type Mount struct {
	*Process
	Dir string
	// orphan is the daemon that a guard has started, or 0.
	orphan int
}

// Path returns a path in the mount.
func (m *Mount) Path(elem ...string) string {
	return filepath.Join(append([]string{m.Dir}, elem...)...)
}

// Start returns a cluster whose servers all serve.
func Start(t T, config Config) *Cluster {
	t.Helper()
	c := New(t, config)
	c.Meta.Start()
	for _, s := range c.IO {
		s.Start()
	}
	return c
}

// New returns a cluster none of whose servers has been started.
func New(t T, config Config) *Cluster {
	t.Helper()
	return NewSandbox(t).NewCluster(config)
}

// NewCluster is [New] in a sandbox that has no cluster yet.
func (s *Sandbox) NewCluster(config Config) *Cluster {
	s.t.Helper()
	c := &Cluster{Sandbox: s, Addr: s.FreeAddr(), KeyFile: s.Path("cluster.key")}
	s.check(auth.Generate().Save(c.KeyFile))
	c.Meta = c.server("meta", "meta", c.Addr)
	if config.SessionTimeout != 0 {
		c.Meta.Args = append(c.Meta.Args, "--session-timeout", config.SessionTimeout.String())
	}
	for range config.Servers {
		c.AddIO()
	}
	return c
}

// AddIO adds an I/O server in a failure domain of its own, and does not start it.
// flags come last, so they override the usual ones.
func (c *Cluster) AddIO(flags ...string) *Server {
	c.t.Helper()
	name := fmt.Sprint("io", len(c.IO)+1)
	s := c.server("io", name, c.FreeAddr())
	s.Args = append(append(s.Args, "--meta", c.Addr, "--failure-domain", name), flags...)
	c.IO = append(c.IO, s)
	return s
}

func (c *Cluster) server(kind, name, addr string) *Server {
	dir := c.Path(name)
	return &Server{c.Daemon(name, Serving, "pfsd", kind, "--dir", dir, "--listen", addr, "--key", c.KeyFile), dir, addr}
}

// Mount mounts the cluster on a new folder. flags come last, so they override
// the usual ones.
func (c *Cluster) Mount(flags ...string) *Mount {
	c.t.Helper()
	testenv.FUSE(c.t)
	c.mounts++
	name := fmt.Sprint("mnt", c.mounts)
	m := &Mount{Dir: c.Path(name)}
	m.Process = c.Daemon(name, Mounted, append([]string{"pfsmount", m.Dir, "--meta", c.Addr, "--key", c.KeyFile}, flags...)...)
	m.Start()
	return m
}

// Command returns a command line that runs args with PFS_META and PFS_KEY set
// to this cluster, for [Sandbox.Try] and [Sandbox.Run].
func (c *Cluster) Command(args ...string) []string {
	return append([]string{"env", "PFS_META=" + c.Addr, "PFS_KEY=" + c.KeyFile}, args...)
}

// Status returns what pfs status prints, even if it finds a problem.
func (c *Cluster) Status(flags ...string) string {
	c.t.Helper()
	r := c.Try(c.Command(append([]string{"pfs", "status"}, flags...)...)...)
	if r.Stdout == "" {
		c.t.Fatalf("pfs status: %s", r.Stderr)
	}
	return r.Stdout
}

// PFS runs pfs on the cluster, and returns its output. It must succeed.
func (c *Cluster) PFS(args ...string) string {
	c.t.Helper()
	return c.Run(c.Command(append([]string{"pfs"}, args...)...)...)
}
