package linux

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

const longAgo = 1000 * time.Second

func age(t *testing.T, path string) {
	then := unix.NsecToTimespec(int64(longAgo))
	check(t, unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{then, then}, unix.AT_SYMLINK_NOFOLLOW))
}

// atimeOf asks the mount, which knows of its own reads at once, and not the kernel's cache.
func atimeOf(t *testing.T, path string) time.Duration {
	var st unix.Statx_t
	check(t, unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_FORCE_SYNC, unix.STATX_ATIME, &st))
	return time.Duration(st.Atime.Sec)*time.Second + time.Duration(st.Atime.Nsec)
}

func TestReadsOnOneMountMoveTheAtimesOnAnother(t *testing.T) {
	_, a, b := startTwo(t)
	check(t, errors.Join(os.Mkdir(a.Path("d"), 0o755), os.Symlink("nowhere", a.Path("link"))))
	put(t, a.Path("f"), []byte("data"))
	for name, read := range map[string]func(string) error{
		"f":    func(path string) error { return errorOf(os.ReadFile(path)) },
		"d":    func(path string) error { return errorOf(os.ReadDir(path)) },
		"link": func(path string) error { return errorOf(os.Readlink(path)) },
	} {
		age(t, a.Path(name))
		lstat(t, a.Path(name))
		check(t, read(b.Path(name)))
		cluster.Await(t, "the atime of "+name, func() bool { return lstat(t, a.Path(name)).Atim.Sec > int64(longAgo.Seconds()) })
	}

	// The reader's own change of times leaves its pages cached.
	age(t, b.Path("f"))
	expect.File(t, b.Path("f"), []byte("data"))
	cluster.Await(t, "a cached read to count", func() bool { return lstat(t, a.Path("f")).Atim.Sec > int64(longAgo.Seconds()) })
}

func TestMountOptionsSayWhichReadsCount(t *testing.T) {
	testenv.Root(t)
	c, a, _ := startTwo(t)
	put(t, a.Path("f"), []byte("data"))
	check(t, os.Mkdir(a.Path("d"), 0o755))
	// counted tells whether a first and a second read of a file count, and one of a folder.
	counted := func(m *cluster.Mount, flags int) [3]bool {
		age(t, a.Path("f"))
		age(t, a.Path("d"))
		f := open(t, m.Path("f"), syscall.O_DIRECT|flags)
		check(t, errorOf(f.ReadAt(make([]byte, 1), 0)))
		first := atimeOf(t, m.Path("f"))
		check(t, errors.Join(errorOf(f.ReadAt(make([]byte, 1), 0)), errorOf(open(t, m.Path("d"), flags).Readdirnames(0))))
		return [3]bool{first > longAgo, atimeOf(t, m.Path("f")) > first, atimeOf(t, m.Path("d")) > longAgo}
	}
	expect.Equal(t, "O_NOATIME", counted(a, syscall.O_NOATIME), [3]bool{})
	remounted := c.Mount("-o", "noatime")
	for _, option := range []struct {
		name  string
		flags uintptr
		want  [3]bool
	}{
		{"relatime", unix.MS_RELATIME, [3]bool{true, false, true}},
		{"ro", unix.MS_RDONLY, [3]bool{}},
		{"strictatime", unix.MS_STRICTATIME, [3]bool{true, true, true}},
		{"noatime", unix.MS_NOATIME, [3]bool{}},
		{"nodiratime", unix.MS_NODIRATIME, [3]bool{true, false, false}},
	} {
		expect.Equal(t, option.name, counted(c.Mount("-o", option.name), 0), option.want)
		check(t, unix.Mount("", remounted.Dir, "", unix.MS_REMOUNT|option.flags, ""))
		expect.Equal(t, "a remount with "+option.name, counted(remounted, 0), option.want)
	}
}

// A mount reads the end of a file that was written lately when it opens it. Programs that preserve
// an access time must not see that as a read.
func TestAnOpenDoesNotShowInTheAtimeAtOnce(t *testing.T) {
	_, a, b := startTwo(t)
	// An open is reported no sooner than this, so a slower attempt proves nothing.
	const unreported = 150 * time.Millisecond
	var atime time.Duration
	cluster.Await(t, "a quick open", func() bool {
		name := fmt.Sprint(time.Now().UnixNano())
		put(t, a.Path(name), make([]byte, 100<<10))
		age(t, a.Path(name))
		lstat(t, b.Path(name))
		began := time.Now()
		open(t, b.Path(name), os.O_RDONLY)
		atime = atimeOf(t, b.Path(name))
		return atime == longAgo || time.Since(began) < unreported
	})
	expect.Equal(t, "the atime right after the open", atime, longAgo)
}
