package coherence

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

var names = flag.Int("names", 16_000, "the number of names in TestMemoryIsBoundedAsNamesGoBy")

func TestMemoryIsBoundedAsNamesGoBy(t *testing.T) {
	testenv.Root(t)
	if testing.Short() {
		t.Skip("makes thousands of files")
	}
	// cached is a little more than the inodes that fit in a mount of that memory.
	const memory, cached, perFolder, makers = 16 * mib, 5000, 500, 32
	c := start(t, cluster.Config{})
	c.SetLimit(3*time.Minute + time.Duration(*names)*5*time.Millisecond)
	m := c.Mount("--memory", fmt.Sprint(memory))
	api := c.Dial(client.WithMemory(memory))

	// The first file of each folder is a sample.
	inodes := watchInodes(t)
	var samples []uint64
	var peakMount, peakMeta int64
	for dir := range *names / perFolder {
		check(t, api.Mkdir(t.Context(), fmt.Sprint(dir), 0o755))
		var making errgroup.Group
		making.SetLimit(makers)
		for i := range perFolder {
			making.Go(func() error { return api.WriteFile(t.Context(), fmt.Sprint(dir, "/", i), nil, 0o644) })
		}
		check(t, making.Wait())
		entries, err := os.ReadDir(m.Path(fmt.Sprint(dir)))
		check(t, err)
		expect.Equal(t, "entries", len(entries), perFolder)
		for _, entry := range entries {
			check(t, errorOf(entry.Info()))
		}
		samples = append(samples, inodes.add(m.Path(fmt.Sprint(dir), "0")))
		peakMount = max(peakMount, m.Number("status", "RssAnon")*kib)
		peakMeta = max(peakMeta, c.Meta.Number("status", "RssAnon")*kib)
	}
	t.Logf("after %d names: pfsmount peaked at %d MiB, the metadata server at %d MiB", *names, peakMount/mib, peakMeta/mib)
	if !cluster.Race() && (peakMount > 6*memory || peakMeta > 1024*mib) {
		t.Error("that is more than their caches account for")
	}

	expect.Equal(t, "the kernel has the newest inode", inodes.cached(samples[len(samples)-1]), true)
	old := samples[:max(0, len(samples)-cached/perFolder-1)]
	for dir, ino := range old {
		cluster.Await(t, fmt.Sprint("the kernel to let go of folder ", dir), func() bool { return !inodes.cached(ino) })
	}

	// A lease that was left at the server would have the frozen mount evicted.
	m.Freeze()
	for dir := 0; dir < len(old); dir += 1 + len(old)/8 {
		check(t, api.Remove(t.Context(), fmt.Sprint(dir, "/1")))
	}
	m.Thaw()
	wantNoEviction(t, c)
}

// An inodeWatch tells whether the kernel still has an inode, without using it. It is a fanotify
// group, whose evictable marks go when their inodes do.
type inodeWatch struct {
	t     *testing.T
	group int
}

func watchInodes(t *testing.T) inodeWatch {
	group, err := unix.FanotifyInit(unix.FAN_CLOEXEC, unix.O_RDONLY)
	if err == nil {
		t.Cleanup(func() { unix.Close(group) })
		err = inodeWatch{t, group}.mark(t.TempDir())
		check(t, unix.FanotifyMark(group, unix.FAN_MARK_FLUSH, 0, unix.AT_FDCWD, ""))
	}
	if err != nil {
		testenv.Missing(t, fmt.Sprint("needs fanotify with the evictable marks of Linux 5.19: ", err))
	}
	return inodeWatch{t, group}
}

func (w inodeWatch) mark(path string) error {
	return unix.FanotifyMark(w.group, unix.FAN_MARK_ADD|unix.FAN_MARK_EVICTABLE, unix.FAN_MODIFY, unix.AT_FDCWD, path)
}

func (w inodeWatch) add(path string) (ino uint64) {
	var stat unix.Stat_t
	check(w.t, unix.Stat(path, &stat))
	check(w.t, w.mark(path))
	return stat.Ino
}

func (w inodeWatch) cached(ino uint64) bool {
	marks, err := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", w.group))
	check(w.t, err)
	return strings.Contains(string(marks), fmt.Sprintf("fanotify ino:%x ", ino))
}
