package handover

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

// crashWhile kills the daemon while a server is frozen, so that what needs the server is under way.
func crashWhile(m *cluster.Mount, frozen []*cluster.Server, work func()) {
	for _, s := range frozen {
		s.Freeze()
	}
	work()
	restarted := m.BeginCrash()
	for _, s := range frozen {
		s.Thaw()
	}
	restarted()
}

func TestADescriptorWhoseWritesWereLostGivesEIO(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, theirs := startTwo(t, cluster.Config{})
	saved := gen.Bytes(1, large)
	put(t, ours.Path("f"), saved)
	reader := open(t, ours.Path("f"), os.O_RDONLY)
	wantAt(t, reader, 0, saved)
	writer, idle := open(t, ours.Path("f"), os.O_WRONLY|os.O_APPEND), open(t, ours.Path("idle"), os.O_WRONLY|os.O_CREATE)
	check(t, errorOf(io.WriteString(writer, "synced")))
	check(t, errors.Join(writer.Sync(), idle.Sync()))
	crashWhile(ours, c.IO, func() { check(t, errorOf(io.WriteString(writer, "lost"))) })

	expect.Error(t, "a sync", writer.Sync(), syscall.EIO)
	expect.Error(t, "a write", errorOf(io.WriteString(writer, "more")), syscall.EIO)
	// The next daemon must not forget that either.
	ours.TakeOver()
	expect.Error(t, "the close", writer.Close(), syscall.EIO)
	saved = append(saved, "synced"...)
	wantAt(t, reader, 0, saved)
	expect.File(t, ours.Path("f"), saved)
	expect.File(t, theirs.Path("f"), saved)
	writeAt(t, idle, saved, 0)
	check(t, idle.Close())
}

func TestAnAppendThatWasUnderWayHappensAtMostOnce(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, theirs := startTwo(t, cluster.Config{})
	saved, record := gen.Bytes(1, large), gen.Bytes(2, 4*kib)
	put(t, ours.Path("f"), saved)
	// With O_SYNC the append is made, and then waits for the servers.
	f := open(t, ours.Path("f"), os.O_WRONLY|os.O_APPEND|os.O_SYNC)
	var appending *call
	crashWhile(ours, c.IO, func() {
		appending = begin(t, func() error { return errorOf(f.Write(record)) })
		awaitBegun(t, ours, opWrite)
	})
	expect.Error(t, "the append", appending.wait(), syscall.EIO)
	got, err := os.ReadFile(theirs.Path("f"))
	if check(t, err); !bytes.Equal(got, saved) && !bytes.Equal(got, append(saved, record...)) {
		t.Errorf("the file has %d bytes after one append of %d to %d", len(got), len(record), len(saved))
	}
}

func TestARenameThatWasUnderWayHappensAtMostOnce(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, theirs := startTwo(t, cluster.Config{})
	put(t, ours.Path("a"), []byte("first"))
	put(t, ours.Path("b"), []byte("second"))
	// The lookups must need no server.
	expect.File(t, ours.Path("a"), []byte("first"))
	expect.File(t, ours.Path("b"), []byte("second"))
	var renaming *call
	crashWhile(ours, []*cluster.Server{c.Meta}, func() {
		// A second exchange would undo the first.
		renaming = begin(t, func() error {
			return unix.Renameat2(unix.AT_FDCWD, ours.Path("a"), unix.AT_FDCWD, ours.Path("b"), unix.RENAME_EXCHANGE)
		})
		awaitBegun(t, ours, opRename2)
	})
	expect.Error(t, "the rename", renaming.wait(), syscall.EIO)
	a, err := os.ReadFile(theirs.Path("a"))
	check(t, err)
	expect.File(t, ours.Path("a"), a)
	expect.File(t, ours.Path("b"), []byte(map[string]string{"first": "second", "second": "first"}[string(a)]))
}

func TestAnotherClientsOverwriteOfACachedFileShows(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, theirs := startTwo(t, cluster.Config{})
	// A mount hears of a close only later, and the file would not be cached beside a writer.
	maker := c.Dial()
	for round, isOpen := range []bool{true, false} {
		name, old, next := fmt.Sprint(round), gen.Bytes(1, large), gen.Bytes(2, large)
		check(t, maker.WriteFile(t.Context(), name, old, 0o644))
		expect.File(t, ours.Path(name), old)
		var mapped []byte
		if isOpen {
			mapped = mapFile(t, open(t, ours.Path(name), os.O_RDONLY), large, unix.PROT_READ)
			check(t, expect.SameBytes(mapped, old))
		}
		// The daemon dies with the recall unanswered.
		ours.FreezeDaemon()
		writing := begin(t, func() error {
			f, err := os.OpenFile(theirs.Path(name), os.O_WRONLY, 0)
			if err != nil {
				return err
			}
			return errors.Join(errorOf(f.Write(next)), f.Close())
		}).awaitMount()
		restarted := ours.BeginCrash()
		if check(t, writing.wait()); isOpen {
			check(t, expect.SameBytes(mapped, next))
		}
		expect.File(t, ours.Path(name), next)
		restarted()
	}
}

func TestAReadThatWasUnderWayIsMadeAgain(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, theirs := startTwo(t, cluster.Config{})
	data, got := gen.Bytes(1, large), make([]byte, large)
	put(t, theirs.Path("f"), data)
	f := open(t, ours.Path("f"), os.O_RDONLY)
	var reading, writing *call
	crashWhile(ours, c.IO, func() {
		reading = begin(t, func() error { return errorOf(f.ReadAt(got, 0)) })
		cluster.Await(t, "the read to wait", func() bool { return inState(reading.thread, "D") })
		// Its recall leaves a thread of the daemon waiting for the pages, which can't die until they are read.
		writing = begin(t, func() error { return os.Chtimes(theirs.Path("f"), time.Now(), time.Now()) })
		time.Sleep(300 * time.Millisecond)
	})
	check(t, errors.Join(reading.wait(), writing.wait(), expect.SameBytes(got, data)))
}

func TestChangesThatWereNotDurableFailTheNextSync(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, _ := startTwo(t, cluster.Config{})
	c.PFS("layout", "set", "--durable", "fsync", ours.Dir)
	folder := open(t, ours.Dir, os.O_RDONLY)
	check(t, os.MkdirAll(ours.Path("scratch", "d"), 0o755))
	// A change returns at once while the mount has the folder's delegation, which takes a few to get.
	for i, logged := 0, false; !logged; i++ {
		check(t, os.Mkdir(ours.Path("scratch", fmt.Sprint("before", i)), 0o755))
		c.Meta.Freeze()
		making := begin(t, func() error { return os.Mkdir(ours.Path("scratch", fmt.Sprint(i)), 0o755) })
		time.Sleep(50 * time.Millisecond)
		if logged = len(making.result) > 0; logged {
			crashWhile(ours, []*cluster.Server{c.Meta}, func() {})
		}
		c.Meta.Thaw()
		check(t, making.wait())
	}
	expect.Error(t, "the first sync", folder.Sync(), syscall.EIO)
	ours.TakeOver()
	check(t, folder.Sync())
}

func TestAClosedFileThatLostItsWritesReplacesNoOther(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, theirs := startTwo(t, cluster.Config{})
	c.PFS("layout", "set", "--durable", "fsync", ours.Dir)
	old, next := gen.Bytes(1, large), gen.Bytes(2, large)
	put(t, ours.Path("target"), old)
	put(t, ours.Path("whole"), next)
	check(t, open(t, ours.Dir, os.O_RDONLY).Sync())
	f := open(t, ours.Path("new"), os.O_RDWR|os.O_CREATE)
	writeAt(t, f, next, 0)
	wantAt(t, f, 0, next) // the writes have now arrived, but their commit will wait for a sync
	crashWhile(ours, c.IO, func() {
		check(t, f.Close())
		time.Sleep(100 * time.Millisecond) // for the kernel's release, of which nothing shows
	})
	// The next daemon must not forget that either.
	ours.TakeOver()
	if err := os.Rename(ours.Path("new"), ours.Path("target")); err == nil {
		expect.File(t, theirs.Path("target"), next) // a slow run has had time for the commit
	} else {
		expect.Error(t, "the rename", err, syscall.EIO)
		expect.File(t, theirs.Path("target"), old)
		put(t, ours.Path("new"), next)
		check(t, os.Rename(ours.Path("new"), ours.Path("target")))
	}
	check(t, os.Rename(ours.Path("whole"), ours.Path("target")))
}

func TestADirectWriteThatFailsInACrashKeepsWhatOthersAdded(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, _ := startTwo(t, cluster.Config{}, "-o", "shared_mmap=cached")
	theirs, data := c.Mount("-o", "shared_mmap=off"), gen.Bytes(1, large)
	f := open(t, ours.Path("f"), os.O_RDWR|os.O_CREATE)
	check(t, errorOf(unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_DIRECT)))
	// With both writing, neither has anything unsaved. Our kernel knows only of the first half.
	other := open(t, theirs.Path("f"), os.O_WRONLY)
	writeAt(t, other, data[:large/2], 0)
	writeAt(t, f, data[:1], 0)
	writeAt(t, other, data, 0)
	var writing *call
	crashWhile(ours, c.IO, func() {
		writing = begin(t, func() error { return errorOf(f.WriteAt(data[:4*kib], large)) })
		awaitBegun(t, ours, opWrite)
	})
	expect.Error(t, "the write", writing.wait(), syscall.EIO)
	wantAt(t, open(t, theirs.Path("f"), os.O_RDONLY), 0, data)
}

func TestLocksAreLostWithTheSession(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, theirs := startTwo(t, cluster.Config{SessionTimeout: 2 * time.Second})
	put(t, ours.Path("locked"), gen.Bytes(3, large))
	// A file with parity is emptied in a way of its own.
	c.AddIO().Start()
	c.PFS("migrate", "--parity", "2+1", "pfs:/locked")
	put(t, theirs.Path("read"), gen.Bytes(1, large))
	locked, read := open(t, ours.Path("locked"), os.O_RDWR), open(t, ours.Path("read"), os.O_RDONLY)
	check(t, unix.Flock(int(locked.Fd()), unix.LOCK_EX))
	wantAt(t, read, 0, gen.Bytes(1, large))
	ours.FreezeDaemon()
	check(t, unix.Flock(int(open(t, theirs.Path("locked"), os.O_RDWR).Fd()), unix.LOCK_EX))
	writeAt(t, open(t, theirs.Path("read"), os.O_WRONLY), gen.Bytes(2, large), 0)
	ours.Crash()
	expect.File(t, ours.Path("locked"), gen.Bytes(3, large))
	expect.Error(t, "a truncation under the lost lock", locked.Truncate(0), syscall.EIO)
	expect.File(t, theirs.Path("locked"), gen.Bytes(3, large))
	expect.Error(t, "a write under the lost lock", errorOf(locked.Write([]byte("x"))), syscall.EIO)
	wantAt(t, read, 0, gen.Bytes(2, large))
}

func TestTheMountEndsIfTheClusterStaysAway(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, _ := startTwo(t, cluster.Config{}, "--timeout", "1s")
	c.Meta.Kill()
	ours.BeginCrash()
	awaitLog(t, ours, "cannot go on with the mount")
	expect.Error(t, "statfs", unix.Statfs(ours.Dir, new(unix.Statfs_t)), syscall.ENOTCONN)
}

func TestMountingAgainAfterAKillTakesThePlaceOfTheRestartedDaemon(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, _ := startTwo(t, cluster.Config{})
	put(t, ours.Path("f"), []byte("kept"))
	f := open(t, ours.Path("f"), os.O_RDONLY)
	expect.Text(t, c.Try(ours.Args...).Stderr, "already mounted")
	ours.Crash()
	expect.Text(t, c.Try(append(ours.Args, "-o", "ro")...).Stderr, "already mounted")
	ours.Start()
	wantAt(t, f, 0, []byte("kept"))
	check(t, f.Close())
	ours.Stop()
	expect.Equal(t, "the mounts that are left", len(c.Mounts()), 1)
}

func TestAGuardThatIsKilledIsReplaced(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	_, ours, _ := startTwo(t, cluster.Config{})
	first := guardOf(ours.PID())
	check(t, unix.Kill(first, unix.SIGKILL))
	cluster.Await(t, "another guard to wait", func() bool {
		next := guardOf(ours.PID())
		return next != 0 && next != first && inState(next, "S") && catches(next, unix.SIGUSR1)
	})
	ours.Crash()
	put(t, ours.Path("f"), nil)
}

func TestANewFileThatWasLostFailsEvenItsReaders(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, theirs := startTwo(t, cluster.Config{})
	// A create returns at once while the mount has the folder's delegation.
	for i := 0; ; i++ {
		put(t, ours.Path(fmt.Sprint("before", i)), nil)
		c.Meta.Freeze()
		var marker *os.File
		making := begin(t, func() (err error) {
			marker, err = os.OpenFile(ours.Path(fmt.Sprint(i)), os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o644)
			return err
		})
		if time.Sleep(30 * time.Millisecond); len(making.result) > 0 {
			crashWhile(ours, []*cluster.Server{c.Meta}, func() {})
			check(t, making.wait())
			if marker.Close() == nil {
				expect.File(t, theirs.Path(fmt.Sprint(i)), nil)
			}
			return
		}
		c.Meta.Thaw()
		check(t, errors.Join(making.wait(), marker.Close()))
	}
}

func TestARestartOutlivesItsKeyFileAndASecondCrash(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, _, _ := startTwo(t, cluster.Config{})
	c.Run("cp", "-p", c.KeyFile, "own.key")
	ours, startMeta := c.Mount("--restart=true", "--key", "own.key"), armMeta(c)
	put(t, ours.Path("f"), []byte("content"))
	f := open(t, ours.Path("f"), os.O_RDONLY)
	check(t, os.Remove(c.Path("own.key")))
	c.Meta.Kill()
	guard := guardOf(ours.PID())
	restarted := ours.BeginCrash()
	awaitLog(t, ours, "waiting for the metadata server")
	check(t, unix.Kill(guard, unix.SIGKILL)) // which has become the next daemon
	startMeta()
	restarted()
	wantAt(t, f, 0, []byte("content"))
}
