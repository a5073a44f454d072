package monitoring

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// keepsFolderMode reports whether the kernel is known to keep a folder's mode and
// owner when its entries change. Older ones ask for them again.
func keepsFolderMode(t *testing.T) bool {
	var system unix.Utsname
	check(t, unix.Uname(&system))
	var major, minor int
	_, err := fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor)
	check(t, err)
	return major > 7 || major == 7 && minor >= 3
}

func TestCreateAndUnlinkAskForNoAttributes(t *testing.T) {
	const files, getattrs = 300, `pfs_mount_operation_duration_seconds_count{op="getattr"}`
	m, mount := newSite(t, 1).start().mount()
	// The mount knows that a reply has been taken when the same thread asks again.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	check(t, unix.Statx(unix.AT_FDCWD, m.Dir, unix.AT_STATX_FORCE_SYNC, unix.STATX_BASIC_STATS, new(unix.Statx_t)))
	if mount.value(getattrs) < 1 {
		t.Fatal("a request for attributes is not counted")
	}
	// What the kernel has cached runs out now and then.
	allowed := files / 2.0
	if !keepsFolderMode(t) {
		allowed += files
	}
	for _, step := range []struct {
		name string
		call func(path string) error
	}{
		{"create", func(path string) error { return os.WriteFile(path, nil, 0o644) }},
		{"unlink", unix.Unlink},
	} {
		before := mount.value(getattrs)
		for i := range files {
			check(t, step.call(m.Path(fmt.Sprint(i))))
		}
		asked := mount.value(getattrs) - before
		if t.Log(step.name, asked); asked > allowed {
			t.Errorf("to %s %d files took %v requests for attributes", step.name, files, asked)
		}
	}
}

func TestFolderShowsEachChangeAtOnce(t *testing.T) {
	m, _ := newSite(t, 1).start().mount()
	changes := []struct {
		call          func(path string) error
		size, folders int64
	}{
		{func(path string) error { return os.WriteFile(path, nil, 0o644) }, 1, 0},
		{unix.Unlink, 0, 0},
		{func(path string) error { return os.Mkdir(path, 0o755) }, 1, 1},
		{unix.Rmdir, 0, 0},
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var others sync.WaitGroup
	var done atomic.Bool
	defer others.Wait()
	defer done.Store(true)
	var last unix.Stat_t
	const alone = 200
	for round := range 2 * alone {
		if round == alone {
			// Its replies are now on their way as the folder changes.
			others.Go(func() {
				for !done.Load() && unix.Stat(m.Path(), new(unix.Stat_t)) == nil {
				}
			})
		}
		change := changes[round%len(changes)]
		check(t, change.call(m.Path("entry")))
		var got unix.Stat_t
		result := make(chan error, 1)
		if stat := func() { result <- unix.Stat(m.Path(), &got) }; round%3 == 0 {
			go stat()
		} else {
			stat()
		}
		check(t, <-result)
		stale := func() bool {
			return got.Size != change.size || int64(got.Nlink) != 2+change.folders || got.Mtim.Nano() <= last.Mtim.Nano() || got.Ctim.Nano() <= last.Ctim.Nano()
		}
		if round >= alone && stale() {
			// A stat can catch Linux as it stores the other thread's reply. A stale reply
			// that was cached would last a second.
			time.Sleep(100 * time.Millisecond)
			check(t, unix.Stat(m.Path(), &got))
		}
		if stale() {
			t.Fatalf("after change %d the folder is %+v, and was %+v", round, got, last)
		}
		last = got
	}
}
