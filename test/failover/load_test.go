package failover

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/pfs/pfs/test/internal/cluster"
)

// A task is a step that a mount repeats. It fails, or leaves other results than
// verify expects, if a change is lost or made twice.
type task func(m *cluster.Mount, id string, round int) error

var tasks = map[string]task{"names": changeNames, "append": appendLine, "count": countUnderLock, "data": writeData}

// A load runs every task on every mount.
type load struct {
	t       *testing.T
	rounds  map[string]*atomic.Int64 // that are done, by worker
	stop    atomic.Bool
	workers sync.WaitGroup
}

func startLoad(t *testing.T, mounts ...*cluster.Mount) *load {
	l := &load{t: t, rounds: map[string]*atomic.Int64{}}
	for _, dir := range []string{"names", "data"} {
		check(t, os.Mkdir(mounts[0].Path(dir), 0o755))
	}
	check(t, os.WriteFile(mounts[0].Path("count"), fmt.Appendf(nil, "%09d", 0), 0o644))
	for i, m := range mounts {
		for name, step := range tasks {
			id, done := fmt.Sprint(name, i), new(atomic.Int64)
			l.rounds[id] = done
			l.workers.Go(func() {
				for ; !l.stop.Load(); done.Add(1) {
					if err := step(m, id, int(done.Load())); err != nil {
						t.Errorf("%s, round %d: %v", id, done.Load(), err)
						return
					}
				}
			})
		}
	}
	t.Cleanup(func() {
		if l.stop.Store(true); t.Failed() {
			for _, m := range mounts {
				m.Kill() // frees the workers
			}
		}
		l.workers.Wait()
	})
	l.progress()
	return l
}

// progress waits until every worker has begun and finished more rounds.
func (l *load) progress() {
	l.t.Helper()
	goals := map[string]int64{}
	for id, done := range l.rounds {
		goals[id] = done.Load() + 3
	}
	for id, goal := range goals {
		cluster.Await(l.t, id+" to go on", func() bool { return l.rounds[id].Load() >= goal || l.t.Failed() })
	}
	if l.t.Failed() {
		l.t.FailNow()
	}
}

func label(id string, round int) string { return fmt.Sprint(id, "-", round) }

func changeNames(m *cluster.Mount, id string, round int) error {
	name := label(id, round)
	dir := m.Path("names", name+".dir")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(dir+"/a", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(name)
	return errors.Join(err, f.Close(), os.Link(dir+"/a", dir+"/b"), os.Rename(dir+"/b", m.Path("names", name)),
		syscall.Unlink(dir+"/a"), os.Remove(dir))
}

func appendLine(m *cluster.Mount, id string, round int) error {
	f, err := os.OpenFile(m.Path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, label(id, round))
	return errors.Join(err, f.Close())
}

func flock(f *os.File, how int) error {
	for {
		if err := syscall.Flock(int(f.Fd()), how); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

func countUnderLock(m *cluster.Mount, _ string, _ int) (err error) {
	f, err := os.OpenFile(m.Path("count"), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if err := flock(f, syscall.LOCK_EX); err != nil {
		return err
	}
	var count int
	if _, err := fmt.Fscanf(f, "%9d", &count); err != nil {
		return err
	}
	_, err = f.WriteAt(fmt.Appendf(nil, "%09d", count+1), 0)
	return errors.Join(err, flock(f, syscall.LOCK_UN))
}

// content is too large to be inline.
func content(name string) []byte { return bytes.Repeat([]byte(name), 4<<10) }

func writeData(m *cluster.Mount, id string, round int) error {
	return os.WriteFile(m.Path("data", label(id, round)), content(label(id, round)), 0o644)
}

// verify ends the load, and compares what was acknowledged with what a new mount sees.
func (l *load) verify(s *site) {
	t := l.t
	t.Helper()
	l.progress()
	l.stop.Store(true)
	l.workers.Wait()
	m, done := s.Mount(), map[string][]string{}
	for id, rounds := range l.rounds {
		for round := range int(rounds.Load()) {
			done[id[:len(id)-1]] = append(done[id[:len(id)-1]], label(id, round))
		}
	}
	read := func(elem ...string) string {
		data, err := os.ReadFile(m.Path(elem...))
		check(t, err)
		return string(data)
	}
	for dir, want := range map[string]func(string) string{
		"names": func(name string) string { return name },
		"data":  func(name string) string { return string(content(name)) },
	} {
		if entries, err := os.ReadDir(m.Path(dir)); err != nil || len(entries) != len(done[dir]) {
			t.Errorf("%s has %d entries, %v; want %d", dir, len(entries), err, len(done[dir]))
		}
		for _, name := range done[dir] {
			if read(dir, name) != want(name) {
				t.Errorf("%s/%s has the wrong content", dir, name)
			}
		}
	}
	if lines := strings.Fields(read("log")); !slices.Equal(slices.Sorted(slices.Values(lines)), slices.Sorted(slices.Values(done["append"]))) {
		t.Errorf("the log's %d lines are not the %d that were appended", len(lines), len(done["append"]))
	}
	if count, err := strconv.Atoi(read("count")); count != len(done["count"]) {
		t.Errorf("the count is %d, %v; want %d", count, err, len(done["count"]))
	}
	s.PFS("fsck")
	t.Logf("rounds: %d of names, %d of data, %d appends, %d counts", len(done["names"]), len(done["data"]), len(done["append"]), len(done["count"]))
}

// hold keeps a lock, and an open file without a name. The function that it
// returns checks that both are still there.
func hold(t *testing.T, holder, rival *cluster.Mount) (verify func()) {
	open := func(path string) *os.File { return cluster.Open(t, path, os.O_RDWR|os.O_CREATE) }
	locked, wanted, nameless := open(holder.Path("lock")), open(rival.Path("lock")), open(holder.Path("nameless"))
	want := content("nameless")
	_, err := nameless.Write(want)
	check(t, errors.Join(err, flock(locked, syscall.LOCK_EX), os.Remove(rival.Path("nameless"))))
	return func() {
		t.Helper()
		if err := flock(wanted, syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			t.Errorf("taking a lock that another mount holds gives %v", err)
		}
		got := make([]byte, len(want))
		if _, err := nameless.ReadAt(got, 0); err != nil || !bytes.Equal(got, want) {
			t.Errorf("an open file without a name has lost its content: %v", err)
		}
		check(t, errors.Join(flock(locked, syscall.LOCK_UN), flock(wanted, syscall.LOCK_EX), nameless.Sync()))
	}
}
