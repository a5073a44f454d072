package libpfs

import (
	"bytes"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func mapShared(t *testing.T, f *os.File, length, protection int) []byte {
	t.Helper()
	mapped, err := unix.Mmap(int(f.Fd()), 0, length, protection, unix.MAP_SHARED)
	expect.NoError(t, err)
	t.Cleanup(func() { _ = unix.Munmap(mapped) })
	return mapped
}

// touch returns what a mapping holds. It has the kernel read it, so that a page past the end of the
// file gives an error and not a signal.
func touch(t *testing.T, mapped []byte) []byte {
	t.Helper()
	local := cluster.Open(t, t.TempDir()+"/copy", os.O_RDWR|os.O_CREATE)
	_, err := local.Write(mapped)
	expect.NoError(t, err)
	copied, err := os.ReadFile(local.Name())
	expect.NoError(t, err)
	return copied
}

func TestMappingSeesAListThatGrowsItsFile(t *testing.T) {
	r := start(t)
	old := bytes.Repeat([]byte{'o'}, 50000)
	want := comb.over(old, 'x')
	cluster.Put(t, r.a.Path("f"), old)
	// The descriptor is open before the list, so that no lookup brings the kernel the new size.
	p := r.Daemon("writer", "opened", append([]string{"sh", "-c", `exec 3<>"$0"; echo opened; until [ -e go ]; do sleep 0.01; done; exec "$@"`,
		r.a.Path("f"), sanitized.path(t, "check")}, comb.args("write", "3", 'x')...)...)
	p.Start()
	mapped := mapShared(t, cluster.Open(t, r.a.Path("f"), os.O_RDONLY), len(want), unix.PROT_READ)
	expect.NoError(t, expect.SameBytes(touch(t, mapped[:len(old)]), old))

	cluster.Put(t, r.Path("go"), nil)
	p.AwaitOutput(comb.listed('x'))
	expect.NoError(t, expect.SameBytes(touch(t, mapped), want))
}

// The reader brings the old pages back between the mount's first drop of them and the write.
func TestMappingThatIsBeingReadSeesEachList(t *testing.T) {
	r := start(t)
	r.write(r.a.Path("f"), comb, 'a')
	mapped := mapShared(t, cluster.Open(t, r.a.Path("f"), os.O_RDONLY), len(comb.over(nil, 'a')), unix.PROT_READ)
	sink := cluster.Open(t, r.Path("sink"), os.O_WRONLY|os.O_CREATE)
	var reader sync.WaitGroup
	var done atomic.Bool
	defer reader.Wait()
	defer done.Store(true)
	reader.Go(func() {
		for !done.Load() {
			_, _ = sink.WriteAt(mapped, 0)
		}
	})
	for letter := byte('b'); letter < 'k'; letter++ {
		r.write(r.a.Path("f"), comb, letter)
		expect.NoError(t, expect.SameBytes(touch(t, mapped), comb.over(nil, letter)))
	}
}

func TestListsAndStoresInAMappingKeepEachOther(t *testing.T) {
	r := start(t)
	const size = 256 << 10
	cluster.Put(t, r.a.Path("f"), make([]byte, size))
	mapped := mapShared(t, cluster.Open(t, r.a.Path("f"), os.O_RDWR), size, unix.PROT_READ|unix.PROT_WRITE)
	// A close would write the pages back, so the stores come between the program's open and its list.
	store := func(letter byte, args []string) string {
		p := r.Daemon("list of "+string(letter), "opened", append([]string{"sh", "-c",
			`exec 3<>"$0"; echo opened; until [ -e "$1" ]; do :; done; shift; exec "$@"`,
			r.a.Path("f"), string(letter), sanitized.path(t, "check")}, args...)...)
		p.Start()
		copy(mapped, bytes.Repeat([]byte{letter}, size))
		cluster.Put(t, r.Path(string(letter)), nil)
		expect.Equal(t, "the program's status", p.Wait(), 0)
		return p.Log()
	}
	expect.Text(t, store('m', comb.args("read", "3", 'm')), comb.listed('m'))
	expect.Text(t, store('n', comb.args("write", "3", 'x')), comb.listed('x'))

	want := comb.over(bytes.Repeat([]byte{'n'}, size), 'x')
	expect.NoError(t, expect.SameBytes(touch(t, mapped), want))
	expect.NoError(t, unix.Msync(mapped, unix.MS_SYNC))
	expect.File(t, r.b.Path("f"), want)
}

func TestListsMoveTheSizeAndTimes(t *testing.T) {
	r := start(t)
	past := time.Now().Add(-48 * time.Hour)
	r.write(r.a.Path("f"), comb, 'x')
	for _, m := range []*cluster.Mount{r.a, r.b} {
		expect.NoError(t, os.Chtimes(m.Path("f"), past, past))
		// The kernel caches attributes only once they have been the same for a while.
		for began := time.Now(); time.Since(began) < 300*time.Millisecond; time.Sleep(10 * time.Millisecond) {
			_, err := os.Stat(r.a.Path("f"))
			expect.NoError(t, err)
		}
		r.write(r.a.Path("f"), comb, 'y')
		info, err := os.Stat(m.Path("f"))
		expect.NoError(t, err)
		expect.Equal(t, "the size", info.Size(), int64(len(comb.over(nil, 'y'))))
		if time.Since(info.ModTime()) > time.Hour {
			t.Errorf("the time of modification is still %v", info.ModTime())
		}
	}
}

// A stat would not show this: it also asks for the ctime, which the kernel drops as the bytes travel.
func TestListDropsTheKernelsTimeOfModification(t *testing.T) {
	r := start(t)
	// With another writer, the program's close does not give up the lease.
	f := cluster.Open(t, r.a.Path("f"), os.O_WRONLY|os.O_CREATE)
	modified := func() int64 {
		var st unix.Statx_t
		expect.NoError(t, unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_MTIME, &st))
		return st.Mtime.Sec
	}
	r.write(f.Name(), comb, 'x')
	past := time.Now().Add(-48 * time.Hour)
	expect.NoError(t, os.Chtimes(f.Name(), past, past))
	for began := time.Now(); time.Since(began) < 300*time.Millisecond; time.Sleep(10 * time.Millisecond) {
		modified()
	}
	r.write(f.Name(), comb, 'y')
	if modified() == past.Unix() {
		t.Error("the time of modification has not moved")
	}
}
