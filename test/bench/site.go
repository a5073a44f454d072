package main

import (
	"os"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/test/internal/cluster"
)

// hangLimit stands in for a test's few minutes: a person is there to interrupt.
const hangLimit = 24 * time.Hour

// A siteConfig describes a cluster, whose settings are all the defaults.
type siteConfig struct {
	servers  int
	tmpfs    bool // the I/O servers keep their data in memory
	isolated bool // it has a network of its own
}

// A site is a cluster that lasts as long as its trial.
type site struct {
	*cluster.Cluster
	t *trial
}

func newSandbox(t *trial) *cluster.Sandbox {
	s := cluster.NewSandbox(t)
	s.SetLimit(hangLimit)
	return s
}

func startSite(t *trial, config siteConfig) site {
	c := cluster.New(t, cluster.Config{Servers: config.servers})
	c.SetLimit(hangLimit)
	if config.isolated {
		c.Isolate()
	}
	c.Meta.Start()
	for _, s := range c.IO {
		if config.tmpfs {
			testenv.Root(t)
			t.check(os.Mkdir(s.Dir, 0o700))
			t.call("mount a tmpfs on", s.Dir, func() error { return syscall.Mount("tmpfs", s.Dir, "tmpfs", 0, "") })
		}
		s.Start()
	}
	return site{c, t}
}

// dial opens a session, which the caller must end with hangUp.
func (s site) dial() *client.Client {
	c, err := client.Dial(s.t.ctx, s.Addr, client.WithKeyFile(s.KeyFile))
	s.t.check(err)
	return c
}

func (s site) hangUp(c *client.Client) { s.t.check(c.Close()) }

// memory returns the bytes that a process has resident now, and the most that it has had.
func (s site) memory(p *cluster.Process) (now, peak uint64) {
	proc, err := procfs.NewProc(p.PID())
	s.t.check(err)
	status, err := proc.NewStatus()
	s.t.check(err)
	return status.VmRSS, status.VmHWM
}

func (s site) peakMemory(p *cluster.Process) uint64 {
	_, peak := s.memory(p)
	return peak
}
