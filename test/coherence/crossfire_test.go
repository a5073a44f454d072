package coherence

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

var crossfire = flag.Duration("crossfire", 0, "run TestCrossfire for this long, and fail it on a call slower than 2 s")

var crossfireOptions = flag.String("crossfire-options", "", "mount options for TestCrossfire, such as shared_mmap=cached")

const (
	gunners  = 6
	slotSize = 400_001
	lineSize = 64
)

// A gunner makes random calls on a few files and folders that all share.
type gunner struct {
	id     int
	dir    folder
	random *rand.Rand
	slot   []byte // what it last wrote to its part of the file "slots"
	lines  int    // that it has appended to the file "log"

	calls   int
	slowest time.Duration
	culprit string
}

func TestCrossfire(t *testing.T) {
	seed := gen.Seed(t)
	length := *crossfire
	if length == 0 {
		length = time.Duration(rounds(8)) * time.Second
	}
	c := start(t, cluster.Config{})
	c.SetLimit(length + 3*time.Minute)
	mounts := []folder{folder(c.Mount("-o", *crossfireOptions).Dir), folder(c.Mount("-o", *crossfireOptions).Dir)}
	for _, name := range []string{"slots", "log", "scratch"} {
		put(t, mounts[0].at(name), nil)
	}
	check(t, errors.Join(os.Mkdir(mounts[0].at("0"), 0o755), os.Mkdir(mounts[0].at("1"), 0o755)))

	all, end := make([]*gunner, gunners), time.Now().Add(length)
	together(t, gunners, func(id int) (err error) {
		all[id] = &gunner{id: id, dir: mounts[id%2], random: newRand(seed, id)}
		for err == nil && time.Now().Before(end) {
			err = all[id].fire()
		}
		return err
	})

	log, err := os.ReadFile(mounts[0].at("log"))
	check(t, err)
	calls, lines, slowest := 0, 0, all[0]
	for _, g := range all {
		wantAt(t, open(t, mounts[1-g.id%2].at("slots"), os.O_RDONLY), int64(g.id*slotSize), g.slot)
		expect.Equal(t, "a gunner's lines", bytes.Count(log, g.line()), g.lines)
		if calls, lines = calls+g.calls, lines+g.lines; g.slowest > slowest.slowest {
			slowest = g
		}
	}
	expect.Equal(t, "the size of the log", len(log), lines*lineSize)
	wantNoEviction(t, c)
	t.Logf("%d calls in %v; the slowest, %s, took %v", calls, length, slowest.culprit, slowest.slowest)
	if *crossfire != 0 && slowest.slowest > 2*time.Second {
		t.Error("that is over 2 s")
	}
}

func wantNoEviction(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	if strings.Contains(c.Meta.Log(), "evicting") {
		t.Fatal("a client was evicted")
	}
}

// call times a call, and overlooks the errors that a race may cause.
func (g *gunner) call(what string, work func() error, expected ...error) error {
	began := time.Now()
	err := work()
	if g.calls++; time.Since(began) > g.slowest {
		g.slowest, g.culprit = time.Since(began), what
	}
	if err == nil || isAny(err, expected...) {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}

// with runs work on an open file, unless the open fails as expected.
func (g *gunner) with(name string, flags int, work func(*os.File) error, expected ...error) error {
	var f *os.File
	err := g.call("open", func() (err error) {
		f, err = os.OpenFile(g.dir.at(name), flags, 0o644)
		return err
	}, expected...)
	if f == nil {
		return err
	}
	return errors.Join(work(f), g.call("close", f.Close))
}

func (g *gunner) line() []byte { return append(fill('a'+g.id, lineSize-1), '\n') }

func (g *gunner) fire() error {
	pick := func(kind string) string { return fmt.Sprint(g.random.IntN(2), "/", kind, g.random.IntN(2)) }
	file, dir := pick("file"), g.dir.at(pick("folder"))
	switch g.random.IntN(14) {
	case 0:
		g.slot = fill(1+g.random.IntN(255), max(len(g.slot), 1+g.random.IntN(slotSize)))
		return g.with("slots", os.O_WRONLY, func(f *os.File) error {
			return g.call("write", func() error { return errorOf(f.WriteAt(g.slot, int64(g.id*slotSize))) })
		})
	case 1:
		return g.with("slots", os.O_RDONLY, func(f *os.File) error {
			got := make([]byte, len(g.slot))
			err := g.call("read", func() error { return errorOf(f.ReadAt(got, int64(g.id*slotSize))) })
			return errors.Join(err, expect.SameBytes(got, g.slot))
		})
	case 2:
		g.lines++
		return g.with("log", os.O_WRONLY|os.O_APPEND, func(f *os.File) error {
			return g.call("append", func() error { return errorOf(f.Write(g.line())) })
		})
	case 3:
		return g.with("log", os.O_RDONLY, func(f *os.File) error {
			var log []byte
			err := g.call("read", func() (err error) { log, err = io.ReadAll(f); return err })
			if own := bytes.Count(log, g.line()); err == nil && (own != g.lines || bytes.IndexByte(log, 0) >= 0) {
				err = fmt.Errorf("the log has zeros, or %d of a gunner's %d lines", own, g.lines)
			}
			return err
		})
	case 4:
		return g.with("scratch", os.O_RDWR, func(f *os.File) error {
			return errors.Join(
				g.call("flock", func() error { return flock.set(f, unix.LOCK_EX) }),
				g.call("write", func() error { return errorOf(f.WriteAt(g.line(), g.random.Int64N(2*mib))) }),
				g.call("fsync", f.Sync))
		})
	case 5:
		return g.call("truncate", func() error { return os.Truncate(g.dir.at("scratch"), g.random.Int64N(2*mib)) })
	case 6:
		return g.call("chmod", func() error { return os.Chmod(g.dir.at("slots"), 0o600|fs.FileMode(g.random.IntN(8))) })
	case 7:
		return g.with(file, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, func(f *os.File) error {
			return g.call("write", func() error { return errorOf(f.Write(g.line())) })
		})
	case 8:
		return g.with(file, os.O_RDONLY, func(f *os.File) error {
			return g.call("read", func() error { return errorOf(io.ReadAll(f)) })
		}, fs.ErrNotExist)
	case 9:
		return g.call("rename", func() error { return unix.Rename(g.dir.at(file), g.dir.at(pick("file"))) }, fs.ErrNotExist)
	case 10:
		return g.call("unlink", func() error { return unix.Unlink(g.dir.at(file)) }, fs.ErrNotExist)
	case 11:
		// Linux gives up with ESTALE if it twice finds a folder moved while it looks.
		return errors.Join(
			g.call("mkdir", func() error { return unix.Mkdir(dir, 0o755) }, fs.ErrExist, unix.ESTALE),
			g.call("rmdir", func() error { return unix.Rmdir(g.dir.at(pick("folder"))) }, fs.ErrNotExist, unix.ESTALE))
	case 12:
		return g.call("rename", func() error { return unix.Rename(dir, g.dir.at(pick("folder"))) }, fs.ErrNotExist, unix.ESTALE)
	}
	return errors.Join(
		g.call("readdir", func() error { return errorOf(os.ReadDir(g.dir.at(file[:1]))) }),
		g.call("stat", func() error { return errorOf(os.Stat(g.dir.at(file))) }, fs.ErrNotExist))
}
