package outage

import (
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/test/internal/cluster"
)

var acts = map[string]act{
	"stat": func() func() error {
		return func() error { return unix.Stat("old", new(unix.Stat_t)) }
	},
	"mkdir": func() func() error {
		return func() error { return unix.Mkdir("new", 0o755) }
	},
	"read": func() func() error {
		fd := mustOpen("old", unix.O_RDONLY)
		return func() error { return errorOf(unix.Read(fd, make([]byte, mib))) }
	},
	"direct read": func() func() error {
		fd := mustOpen("old", unix.O_RDWR|unix.O_DIRECT)
		return func() error { return errorOf(unix.Read(fd, make([]byte, mib))) }
	},
	"direct write": func() func() error {
		fd := mustOpen("old", unix.O_RDWR|unix.O_DIRECT)
		return func() error { return errorOf(unix.Write(fd, fill('v', 4096))) }
	},
	"close": func() func() error {
		fd := mustOpen("old", unix.O_RDWR)
		return func() error {
			must(errorOf(unix.Write(fd, []byte("v"))))
			return unix.Close(fd)
		}
	},
	"many files": func() func() error {
		var fds []int
		for i := range 40 {
			fds = append(fds, mustOpen(fmt.Sprint(i), unix.O_CREAT|unix.O_RDWR))
		}
		return func() error {
			for _, fd := range fds {
				must(errorOf(unix.Write(fd, []byte("v"))))
			}
			return unix.Fsync(fds[0])
		}
	},
}

func startCluster(t *testing.T, config cluster.Config) *cluster.Cluster {
	t.Helper()
	testenv.FUSE(t)
	config.Servers = 1
	return cluster.Start(t, config)
}

// startVictims gives each act a folder that the mount has not seen yet.
func startVictims(t *testing.T, setUp, m *cluster.Mount, names ...string) (victims []*victim) {
	t.Helper()
	for _, name := range names {
		check(t, os.Mkdir(setUp.Path(name), 0o755))
		cluster.Put(t, setUp.Path(name, "old"), fill('o', mib))
		victims = append(victims, startVictim(t, name, m.Path(name)))
	}
	return victims
}

// killWaiting has the victims make their calls, and kills them. With caught, they first get
// a SIGTERM, which uses up the one interrupt that the kernel sends.
func killWaiting(victims []*victim, caught bool) {
	for _, v := range victims {
		v.call()
	}
	for _, v := range victims {
		if v.awaitSleep(); caught {
			v.signal(unix.SIGTERM)
		}
	}
	time.Sleep(400 * time.Millisecond) // in which no call may return
	for _, v := range victims {
		v.kill()
	}
}

func TestKillWhileAServerIsAway(t *testing.T) {
	for _, test := range []struct {
		name   string
		caught bool
		server func(*cluster.Cluster) *cluster.Server
		acts   []string
	}{
		{"metadata", true, metaOf, []string{"stat", "mkdir", "close", "many files"}},
		{"data", false, dataOf, []string{"read", "direct read", "direct write", "close"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := startCluster(t, cluster.Config{})
			other, m := c.Mount(), c.Mount("--timeout", "10m")
			victims := startVictims(t, other, m, test.acts...)
			test.server(c).Freeze()
			killWaiting(victims, test.caught)
			test.server(c).Thaw()
		})
	}
}

func metaOf(c *cluster.Cluster) *cluster.Server { return c.Meta }
func dataOf(c *cluster.Cluster) *cluster.Server { return c.IO[0] }
