package handover

import (
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

// A use is something that programs have of a mount. It is begun, and what it returns checks
// that it has carried on. a and b are one folder, on that mount and on another.
type use func(t *testing.T, c *cluster.Cluster, a, b string) (later func(*testing.T))

// These have nothing unsaved, so they outlive a crash too.
var uses = map[string]use{
	"a file that has been removed": func(t *testing.T, _ *cluster.Cluster, a, b string) func(*testing.T) {
		data := gen.Bytes(1, large)
		put(t, a+"/f", data)
		f := open(t, a+"/f", os.O_RDWR)
		check(t, os.Remove(b+"/f"))
		return func(t *testing.T) {
			wantAt(t, f, 0, data)
			writeAt(t, f, data, large)
			check(t, f.Sync())
			wantAt(t, f, large, data)
		}
	},
	"a file with no name": func(t *testing.T, _ *cluster.Cluster, a, _ string) func(*testing.T) {
		f := open(t, a, os.O_RDWR|unix.O_TMPFILE)
		writeAt(t, f, gen.Bytes(2, large), 0)
		check(t, f.Sync())
		return func(t *testing.T) { wantAt(t, f, 0, gen.Bytes(2, large)) }
	},
	"locks": func(t *testing.T, _ *cluster.Cluster, a, b string) func(*testing.T) {
		ours, theirs := open(t, a+"/f", os.O_RDWR|os.O_CREATE), open(t, b+"/f", os.O_RDWR)
		check(t, unix.Flock(int(ours.Fd()), unix.LOCK_EX))
		for _, start := range []int64{0, 10, 20} {
			check(t, lockRange(ours, unix.F_OFD_SETLK, unix.F_WRLCK, start))
		}
		check(t, lockRange(ours, unix.F_OFD_SETLK, unix.F_UNLCK, 10))
		return func(t *testing.T) {
			expect.Error(t, "another's flock", unix.Flock(int(theirs.Fd()), unix.LOCK_SH|unix.LOCK_NB), syscall.EAGAIN)
			expect.Error(t, "another's lock", lockRange(theirs, unix.F_OFD_SETLK, unix.F_RDLCK, 20), syscall.EAGAIN)
			check(t, lockRange(theirs, unix.F_OFD_SETLK, unix.F_WRLCK, 10))
			check(t, ours.Close())
			check(t, unix.Flock(int(theirs.Fd()), unix.LOCK_EX))
			check(t, lockRange(theirs, unix.F_OFD_SETLKW, unix.F_WRLCK, 0))
		}
	},
	"a wait for a lock": func(t *testing.T, _ *cluster.Cluster, a, b string) func(*testing.T) {
		holder, ours := open(t, b+"/f", os.O_RDWR|os.O_CREATE), open(t, a+"/f", os.O_RDWR)
		check(t, lockRange(holder, unix.F_OFD_SETLK, unix.F_WRLCK, 0))
		waiting := begin(t, func() error { return lockRange(ours, unix.F_OFD_SETLKW, unix.F_WRLCK, 0) }).awaitMount()
		return func(t *testing.T) {
			waiting.awaitMount()
			check(t, lockRange(holder, unix.F_OFD_SETLK, unix.F_UNLCK, 0))
			check(t, waiting.wait())
			expect.Error(t, "the last holder's lock", lockRange(holder, unix.F_OFD_SETLK, unix.F_WRLCK, 0), syscall.EAGAIN)
		}
	},
	"a mapping that has been written": func(t *testing.T, _ *cluster.Cluster, a, b string) func(*testing.T) {
		want := gen.Bytes(3, large)
		put(t, a+"/f", want)
		mapped := mapFile(t, open(t, a+"/f", os.O_RDWR), large, unix.PROT_READ|unix.PROT_WRITE)
		copy(mapped[100:], "before")
		return func(t *testing.T) {
			copy(mapped[large/2:], "after")
			copy(want[100:], "before")
			copy(want[large/2:], "after")
			expect.File(t, b+"/f", want)
		}
	},
	"a mapping that another client overwrites": func(t *testing.T, _ *cluster.Cluster, a, b string) func(*testing.T) {
		put(t, b+"/f", gen.Bytes(4, large))
		mapped := mapFile(t, open(t, a+"/f", os.O_RDONLY), large, unix.PROT_READ)
		check(t, expect.SameBytes(mapped, gen.Bytes(4, large)))
		return func(t *testing.T) {
			writeAt(t, open(t, b+"/f", os.O_WRONLY), gen.Bytes(5, large), 0)
			check(t, expect.SameBytes(mapped, gen.Bytes(5, large)))
		}
	},
	"what the kernel has cached of closed files": func(t *testing.T, _ *cluster.Cluster, a, b string) func(*testing.T) {
		put(t, b+"/f", gen.Bytes(6, large))
		put(t, b+"/gone", nil)
		expect.File(t, a+"/f", gen.Bytes(6, large))
		expect.File(t, a+"/gone", nil)
		before, err := os.Stat(a + "/f")
		check(t, err)
		return func(t *testing.T) {
			// With the same size and time, only the daemon can tell the kernel.
			put(t, b+"/f", gen.Bytes(7, large))
			check(t, os.Chtimes(b+"/f", before.ModTime(), before.ModTime()))
			check(t, os.Remove(b+"/gone"))
			expect.Error(t, "stat of a name that has gone", errorOf(os.Stat(a+"/gone")), syscall.ENOENT)
			expect.File(t, a+"/f", gen.Bytes(7, large))
		}
	},
	"a working folder": func(t *testing.T, _ *cluster.Cluster, a, b string) func(*testing.T) {
		check(t, os.Mkdir(a+"/d", 0o755))
		// Like a working folder, this is no handle of the daemon's.
		folder := open(t, a+"/d", unix.O_PATH)
		return func(t *testing.T) {
			check(t, os.Rename(b+"/d", b+"/moved"))
			check(t, unix.Mkdirat(int(folder.Fd()), "new", 0o755))
			check(t, os.Remove(b+"/moved/new"))
			check(t, os.Remove(b+"/moved"))
			var st unix.Stat_t
			check(t, unix.Fstat(int(folder.Fd()), &st))
			expect.Equal(t, "the links of a working folder that has been removed", st.Nlink, 0)
		}
	},
	"a bind mount": func(t *testing.T, c *cluster.Cluster, a, _ string) func(*testing.T) {
		bound, err := os.MkdirTemp(c.Dir, "bound")
		check(t, err)
		put(t, a+"/f", []byte("bound"))
		check(t, unix.Mount(a, bound, "", unix.MS_BIND, ""))
		return func(t *testing.T) {
			expect.File(t, bound+"/f", []byte("bound"))
			check(t, unix.Unmount(bound, 0))
		}
	},
	"a listing that is half read": func(t *testing.T, _ *cluster.Cluster, a, b string) func(*testing.T) {
		var want []string
		for i := range 60 {
			want = append(want, fmt.Sprintf("%0240d", i)) // so that a buffer holds only some
			put(t, a+"/"+want[i], nil)
		}
		folder := open(t, a, os.O_RDONLY)
		first, err := folder.Readdirnames(1)
		check(t, err)
		return func(t *testing.T) {
			put(t, b+"/later", nil)
			rest, err := folder.Readdirnames(-1)
			if check(t, err); !slices.Equal(slices.Concat(first, rest), want) {
				t.Errorf("the listing has %d names, or others, where there were %d", len(first)+len(rest), len(want))
			}
		}
	},
}

func runningProgram(t *testing.T, c *cluster.Cluster, a, b string) func(*testing.T) {
	c.Run("cp", testenv.Program(t, "sh"), b+"/sh")
	program := c.Daemon("program", "running", a+"/sh", "-c", "echo running; while sleep 1; do :; done")
	program.Start()
	return func(t *testing.T) {
		expect.Error(t, "opening it for writing elsewhere", errorOf(os.OpenFile(b+"/sh", os.O_WRONLY, 0)), syscall.ETXTBSY)
		expect.Equal(t, "it runs", program.Running(), true)
		program.Kill()
	}
}

// unsavedWrites are lost in a crash.
func unsavedWrites(t *testing.T, _ *cluster.Cluster, a, b string) func(*testing.T) {
	small, big := open(t, a+"/small", os.O_WRONLY|os.O_CREATE|os.O_APPEND), open(t, a+"/big", os.O_RDWR|os.O_CREATE)
	check(t, errorOf(io.WriteString(small, "before ")))
	writeAt(t, big, gen.Bytes(8, large), 0)
	return func(t *testing.T) {
		check(t, errorOf(io.WriteString(small, "after")))
		check(t, big.Sync())
		expect.File(t, b+"/small", []byte("before after"))
		expect.File(t, b+"/big", gen.Bytes(8, large))
	}
}

// carryOn begins all uses in folders below a and b, and checks them after a change of the daemon.
func carryOn(t *testing.T, c *cluster.Cluster, a, b string, last use, change func()) {
	checks := map[string]func(*testing.T){}
	start := func(name string, u use) {
		check(t, os.Mkdir(a+"/"+name, 0o777))
		checks[name] = u(t, c, a+"/"+name, b+"/"+name)
	}
	// This comes first, since each new process flushes the test's files.
	start("a program that runs", runningProgram)
	for name, u := range uses {
		start(name, u)
	}
	// A crash must not come before the log of a new file has been sent.
	check(t, open(t, a, os.O_RDONLY).Sync())
	if last != nil {
		start("unsaved writes", last)
	}
	change()
	for name, later := range checks {
		t.Run(name, later)
	}
}

func TestAllCarriesOnThroughTakeOvers(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, theirs := startTwo(t, cluster.Config{})
	first, second := armTakeOver(t, ours), armTakeOver(t, ours, "--memory", "64M")
	carryOn(t, c, ours.Dir, theirs.Dir, unsavedWrites, func() {
		first()
		second()
	})
	ours.Stop()
	expect.Equal(t, "the mounts that are left after SIGTERM", len(c.Mounts()), 1)
}

func TestAllThatIsSavedCarriesOnThroughCrashes(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, theirs := startTwo(t, cluster.Config{})
	carryOn(t, c, ours.Dir, theirs.Dir, nil, func() {
		ours.Crash()
		ours.Crash()
	})
}

// Here the server has forgotten the leases and locks, and has only the next daemon's word for them.
func TestAllCarriesOnWhenTheServerRestartsToo(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, theirs := startTwo(t, cluster.Config{})
	startMeta := armMeta(c)
	carryOn(t, c, ours.Dir, theirs.Dir, nil, func() {
		c.Meta.Kill()
		restarted := ours.BeginCrash()
		awaitLog(t, ours, "waiting for the metadata server")
		startMeta()
		restarted()
	})
}

func TestAllCarriesOnWithAUserKeyInASubfolder(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, _, theirs := startTwo(t, cluster.Config{})
	check(t, os.Mkdir(theirs.Path("home"), 0o755))
	c.PFS("key", "issue", "--user", "0", "--groups", "0", c.Path("user.key"))
	ours := c.Mount("--restart=true", "--key", c.Path("user.key"), "--subfolder", "home")
	takeOver, startMeta := armTakeOver(t, ours), armMeta(c)
	carryOn(t, c, ours.Dir, theirs.Path("home"), nil, func() {
		takeOver()
		ours.Crash()
		// The passes that the last daemon got must still be good.
		c.Meta.Stop()
		startMeta()
	})
}

func TestAllCarriesOnInAnEmbeddedCluster(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	testenv.Root(t)
	c := cluster.New(t, cluster.Config{})
	ours := &cluster.Mount{Dir: c.Path("embedded")}
	ours.Process = c.Daemon("embedded", cluster.Mounted, "pfsmount", "--restart=true", "--dir", "data", "--listen", c.Addr, ours.Dir)
	ours.Start()
	c.KeyFile = c.Path("data", "cluster.key")
	takeOver := armTakeOver(t, ours)
	carryOn(t, c, ours.Dir, c.Mount().Dir, nil, func() {
		takeOver()
		ours.Crash()
	})
}
