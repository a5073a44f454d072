package coherence

import (
	"errors"
	"flag"
	"fmt"
	"os"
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

	// The first file of each folder is a sample. Its handle opens only while the
	// kernel has the inode.
	var samples []unix.FileHandle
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
		handle, _, err := unix.NameToHandleAt(unix.AT_FDCWD, m.Path(fmt.Sprint(dir), "0"), 0)
		check(t, err)
		samples = append(samples, handle)
		peakMount = max(peakMount, m.Number("status", "RssAnon")*kib)
		peakMeta = max(peakMeta, c.Meta.Number("status", "RssAnon")*kib)
	}
	t.Logf("after %d names: pfsmount peaked at %d MiB, the metadata server at %d MiB", *names, peakMount/mib, peakMeta/mib)
	if !cluster.Race() && (peakMount > 6*memory || peakMeta > 1024*mib) {
		t.Error("that is more than their caches account for")
	}

	root := open(t, m.Dir, os.O_RDONLY)
	inKernel := func(handle unix.FileHandle) bool {
		fd, err := unix.OpenByHandleAt(int(root.Fd()), handle, unix.O_PATH|unix.O_CLOEXEC)
		if !errors.Is(err, unix.ESTALE) {
			check(t, errors.Join(err, unix.Close(fd)))
		}
		return err == nil
	}
	expect.Equal(t, "the kernel has the newest inode", inKernel(samples[len(samples)-1]), true)
	old := samples[:max(0, len(samples)-cached/perFolder-1)]
	for dir, handle := range old {
		cluster.Await(t, fmt.Sprint("the kernel to let go of folder ", dir), func() bool { return !inKernel(handle) })
	}

	// A lease that was left at the server would have the frozen mount evicted.
	m.Freeze()
	for dir := 0; dir < len(old); dir += 1 + len(old)/8 {
		check(t, api.Remove(t.Context(), fmt.Sprint(dir, "/1")))
	}
	m.Thaw()
	wantNoEviction(t, c)
}
