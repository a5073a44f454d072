package outage

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// aWhile is several times what a mount takes to notice a signal.
const aWhile = 400 * time.Millisecond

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
	"truncate": func() func() error {
		fd := mustOpen("old", unix.O_RDWR)
		return func() error { return unix.Ftruncate(fd, 5) }
	},
	"page fault": func() func() error {
		pages, err := unix.Mmap(mustOpen("old", unix.O_RDONLY), 0, mib, unix.PROT_READ, unix.MAP_SHARED)
		must(err)
		return func() error { return expect.SameBytes(pages[:1], []byte("o")) }
	},
	"dirty mapping": func() func() error {
		pages, err := unix.Mmap(mustOpen("old", unix.O_RDWR), 0, mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		must(err)
		pages[0] = 'v'
		return func() error { return unix.Mkdir("new", 0o755) }
	},
	"terminate": func() func() error {
		fd := mustOpen("old", unix.O_RDWR)
		return func() error {
			must(errorOf(unix.Write(fd, []byte("v"))))
			signal.Reset()
			return unix.Tgkill(os.Getpid(), os.Getpid(), unix.SIGTERM)
		}
	},
	"lock": func() func() error {
		fd := mustOpen("old", unix.O_RDWR)
		return func() error { return unix.FcntlFlock(uintptr(fd), unix.F_SETLKW, &unix.Flock_t{Type: unix.F_WRLCK}) }
	},
	"unlock": func() func() error {
		fd := mustOpen("old", unix.O_RDWR)
		must(unix.Flock(fd, unix.LOCK_EX))
		must(unix.FcntlFlock(uintptr(fd), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
		return func() error { return unix.Flock(fd, unix.LOCK_UN) }
	},
	"on another thread": func() func() error {
		return func() error {
			result := make(chan error)
			go func() { result <- unix.Mkdir("new", 0o755) }()
			return <-result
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
		victims = append(victims, startVictim(t, name, m.Path(name), 0))
	}
	return victims
}

// killWaiting has the victims make their calls, and kills them. With caught, they first get
// a SIGTERM, which uses up the one interrupt that the kernel sends.
func killWaiting(victims []*victim, caught bool, after time.Duration) {
	for _, v := range victims {
		v.call()
	}
	for _, v := range victims {
		if v.awaitSleep(); caught {
			v.signal(unix.SIGTERM)
		}
	}
	time.Sleep(after) // in which no call may return
	for _, v := range victims {
		v.kill()
	}
}

func TestKillWhileAServerIsAway(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	for _, test := range []struct {
		name   string
		caught bool
		server func(*cluster.Cluster) *cluster.Server
		acts   []string
	}{
		{"metadata", true, metaOf, []string{"stat", "mkdir", "close", "truncate", "lock", "unlock", "on another thread", "many files"}},
		{"data", false, dataOf, []string{"read", "direct read", "direct write", "close", "page fault"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := startCluster(t, cluster.Config{})
			other, m := c.Mount(), c.Mount("--timeout", "10m")
			victims := startVictims(t, other, m, test.acts...)
			test.server(c).Freeze()
			killWaiting(victims, test.caught, aWhile)
			test.server(c).Thaw()
			for _, name := range test.acts {
				expectUsable(t, name, m, other)
			}
			// The write had returned, though its close never did.
			expect.File(t, other.Path("close", "old"), append([]byte("vooooooooolater"), fill('o', mib-15)...))
		})
	}
}

// expectUsable checks that a victim has left no lock, and nothing that undoes a later write.
func expectUsable(t *testing.T, name string, m, other *cluster.Mount) {
	t.Helper()
	f := cluster.Open(t, other.Path(name, "old"), os.O_RDWR)
	check(t, errors.Join(unix.Flock(int(f.Fd()), unix.LOCK_EX), unix.FcntlFlock(f.Fd(), unix.F_SETLKW, &unix.Flock_t{Type: unix.F_WRLCK})))
	check(t, errors.Join(errorOf(f.WriteAt([]byte("later"), 10)), f.Close()))
	got, err := os.ReadFile(m.Path(name, "old"))
	check(t, err)
	expect.Equal(t, "a write after "+name, string(got[10:15]), "later")
}

func TestKilledWriterSparesTheWritesOfOthers(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c := startCluster(t, cluster.Config{})
	other, m := c.Mount(), c.Mount("--timeout", "10m")
	victims := startVictims(t, other, m, "direct write")
	f := cluster.Open(t, m.Path("direct write", "old"), os.O_RDWR)
	c.IO[0].Freeze()
	check(t, errorOf(f.WriteAt([]byte("acknowledged"), mib)))
	killWaiting(victims, true, aWhile)
	c.IO[0].Thaw()
	check(t, errors.Join(f.Sync(), f.Close()))
	got, err := os.ReadFile(other.Path("direct write", "old"))
	check(t, errors.Join(err, expect.SameBytes(got[min(4096, len(got)):], append(fill('o', mib-4096), "acknowledged"...))))
}

func TestReadAheadEndsWithItsReader(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c := startCluster(t, cluster.Config{})
	other, m := c.Mount(), c.Mount("-o", "hard")
	victims := startVictims(t, other, m, "read")
	survivor := startVictim(t, "page fault", m.Path("read"), 0)
	alone := startVictims(t, other, m, "page fault")
	writer := cluster.Open(t, m.Path("page fault", "old"), os.O_RDWR)
	c.IO[0].Freeze()
	victims[0].call()
	victims[0].awaitSleep()
	survivor.call()
	killWaiting(alone, false, aWhile)
	victims[0].kill()

	// The write is buffered, but has to drop the pages that were being read.
	written := make(chan error, 1)
	go func() { written <- errorOf(writer.WriteAt([]byte("w"), 0)) }()
	select {
	case err := <-written:
		check(t, err)
	case <-time.After(patience):
		t.Error("a write waits for the pages of a reader that has died")
	}
	time.Sleep(aWhile)
	survivor.expectWaiting()
	c.IO[0].Thaw()
	survivor.expect("<nil>")
}

func TestADyingProcessDoesNotWaitForItsWrites(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	const sessionTimeout = 2 * time.Second
	c := startCluster(t, cluster.Config{SessionTimeout: sessionTimeout})
	other, m := c.Mount(), c.Mount("-o", "hard")
	victims := startVictims(t, other, m, "terminate", "dirty mapping")
	c.Meta.Kill()
	victims[0].call()
	victims[0].awaitEnd()
	time.Sleep(sessionTimeout) // after which the mount no longer knows that it has a session
	killWaiting(victims[1:], true, aWhile)
}

func TestKillInAPidNamespace(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	testenv.Root(t)
	c := startCluster(t, cluster.Config{})
	other, m := c.Mount(), c.Mount("--timeout", "10m")
	check(t, os.Mkdir(other.Path("d"), 0o755))
	v := startVictim(t, "mkdir", m.Path("d"), unix.CLONE_NEWPID)
	c.Meta.Freeze()
	killWaiting([]*victim{v}, true, aWhile)
	c.Meta.Thaw()
}

func metaOf(c *cluster.Cluster) *cluster.Server { return c.Meta }
func dataOf(c *cluster.Cluster) *cluster.Server { return c.IO[0] }
