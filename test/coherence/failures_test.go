package coherence

import (
	"errors"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

const shortSession = 3 * time.Second

func TestFrozenClientIsEvicted(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	for range 5 {
		if freezeAndEvict(t) {
			return
		}
	}
	t.Fatal("the machine was too slow each time to freeze a client with buffered writes")
}

// freezeAndEvict reports false if the freeze came too late to show anything.
func freezeAndEvict(t *testing.T) bool {
	c := start(t, cluster.Config{SessionTimeout: shortSession})
	frozen, other := c.Mount(), c.Mount()
	a, b := folder(frozen.Dir), folder(other.Dir)
	sizes := map[string]int{"small": 100, "large": 2 * mib}
	for _, name := range []string{"small", "large", "read", "locked"} {
		put(t, b.at(name), fill(1, max(sizes[name], 100)))
	}
	reader, locked := open(t, a.at("read"), os.O_RDONLY), open(t, a.at("locked"), os.O_RDWR)
	wantAt(t, reader, 0, fill(1, 100))
	check(t, errors.Join(flock.set(locked, unix.LOCK_EX), posixLock.set(locked, unix.LOCK_EX)))
	writers := []*os.File{open(t, a.at("small"), os.O_WRONLY), open(t, a.at("large"), os.O_WRONLY)}
	wrote := time.Now()
	for _, f := range writers {
		check(t, errorOf(f.Write(fill(2, 50))))
	}
	frozen.Freeze()
	// A write stays buffered for a second.
	if time.Since(wrote) >= 900*time.Millisecond {
		frozen.Thaw()
		return false
	}

	heir := open(t, b.at("locked"), os.O_RDWR)
	check(t, errors.Join(flock.set(heir, unix.LOCK_EX), posixLock.set(heir, tryExclusive)))
	for name, size := range sizes {
		check(t, errorOf(open(t, b.at(name), os.O_WRONLY).Write(fill(3, size))))
	}
	put(t, b.at("read"), fill(3, 100))
	frozen.Thaw()

	wantAt(t, reader, 0, fill(3, 100))
	expect.Error(t, "a write under a lost lock", errorOf(locked.Write(fill(2, 1))), unix.EIO)
	expect.Error(t, "freeing a lost lock", flock.set(locked, unix.LOCK_UN), unix.EIO)
	expect.Error(t, "taking a lost lock again", posixLock.set(locked, tryExclusive), unix.EIO)
	for _, f := range writers {
		expect.Error(t, "fsync of a lost write", f.Sync(), unix.EIO)
		expect.Error(t, "a write after a lost one", errorOf(f.Write(fill(2, 50))), unix.EIO)
		expect.Error(t, "close", f.Close(), unix.EIO)
	}
	for name, size := range sizes {
		expect.File(t, a.at(name), fill(3, size))
		expect.File(t, b.at(name), fill(3, size))
		put(t, a.at(name), fill(4, size))
		expect.File(t, b.at(name), fill(4, size))
	}
	again := open(t, a.at("locked"), os.O_RDWR)
	expect.Error(t, "the heir's lock", flock.set(again, tryExclusive), unix.EAGAIN)
	check(t, errors.Join(heir.Close(), flock.set(again, tryExclusive)))
	return true
}

func TestDeadClientLetsGo(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c := start(t, cluster.Config{SessionTimeout: shortSession})
	a, b := c.Mount(), c.Mount()
	synced := pattern(0, mib+5)
	var waits []<-chan error
	for _, k := range lockKinds {
		held := open(t, a.Path(k.name), os.O_CREATE|os.O_RDWR)
		wanted := open(t, b.Path(k.name), os.O_RDWR)
		check(t, errors.Join(k.set(held, unix.LOCK_EX), errorOf(held.Write(synced)), held.Sync()))
		check(t, errorOf(held.Write(pattern(int64(len(synced)), 2*mib))))
		waits = append(waits, meanwhile(func() error { return k.set(wanted, unix.LOCK_EX) }))
	}
	a.Kill()
	for i, k := range lockKinds {
		check(t, <-waits[i])
		size := int(stat(t, b.Path(k.name)).Size)
		expect.File(t, b.Path(k.name), pattern(0, max(size, len(synced))))
	}
}

func TestOpenFilesAndLocksOutliveTheMetadataServer(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c := start(t, cluster.Config{})
	a, b := c.Mount(), c.Mount()
	successors := []func() *cluster.Process{standBy(t, c, "second"), standBy(t, c, "third")}
	put(t, a.Path("cached"), fill(1, mib))
	expect.File(t, b.Path("cached"), fill(1, mib))
	nameless := open(t, a.Path("nameless"), os.O_CREATE|os.O_RDWR)
	check(t, errors.Join(errorOf(nameless.Write(fill(2, mib))), os.Remove(b.Path("nameless"))))
	here, there := openBoth(t, folder(a.Dir), folder(b.Dir))
	check(t, errors.Join(flock.set(here, unix.LOCK_EX), posixLock.set(here, unix.LOCK_EX)))
	granted := meanwhile(func() error { return flock.set(there, unix.LOCK_EX) })

	var size int64
	meta := c.Meta.Process
	for i, stop := range []func(*cluster.Process){(*cluster.Process).Kill, (*cluster.Process).Stop} {
		check(t, errorOf(here.Write(pattern(size, mib+7))))
		stop(meta)
		written := meanwhile(func() error { return errorOf(here.Write(pattern(size+mib+7, 9))) })
		meta = successors[i]()
		check(t, <-written)
		size += mib + 16
		expect.Error(t, "the held lock", posixLock.set(there, tryExclusive), unix.EAGAIN)
		wantAt(t, there, 0, pattern(0, int(size)))
		wantAt(t, nameless, 0, fill(2, mib))
	}
	put(t, a.Path("cached"), fill(3, mib))
	expect.File(t, b.Path("cached"), fill(3, mib))
	expect.Equal(t, "grants of the held lock", len(granted), 0)
	check(t, errors.Join(here.Close(), <-granted, nameless.Close()))
}

// standBy readies the next metadata server, and returns what lets it start. A
// process made later would wait for that server, to close its copies of the
// test's open files.
func standBy(t *testing.T, c *cluster.Cluster, name string) func() *cluster.Process {
	gate := c.Path(name)
	check(t, unix.Mkfifo(gate, 0o600))
	p := c.Daemon(name, cluster.Serving, append([]string{"sh", "-c", `read -r _ < "$0" && exec "$@"`, gate}, c.Meta.Args...)...)
	p.Launch()
	return func() *cluster.Process {
		put(t, gate, []byte("\n"))
		p.AwaitReady()
		return p
	}
}

func TestStalledMetadataServerLosesNothing(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c := start(t, cluster.Config{SessionTimeout: shortSession})
	a, b := c.Mount("--timeout", "2s"), c.Mount()
	here, there := openBoth(t, folder(a.Dir), folder(b.Dir))
	check(t, errors.Join(flock.set(here, unix.LOCK_EX), posixLock.set(here, unix.LOCK_EX), errorOf(here.Write(fill(1, 9)))))
	c.Meta.Freeze()
	// Between them, these two outlast a session.
	expect.Error(t, "an unlock", posixLock.set(here, unix.LOCK_UN), unix.EIO)
	expect.Error(t, "mkdir", os.Mkdir(a.Path("d"), 0o755), unix.EIO)
	c.Meta.Thaw()
	check(t, posixLock.set(there, unix.LOCK_EX))
	expect.Error(t, "the lock that was kept", flock.set(there, tryExclusive), unix.EAGAIN)
	wantAt(t, there, 0, fill(1, 9))
}
