package linux

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

// flagTools runs chattr and lsattr.
type flagTools struct {
	c              *cluster.Cluster
	chattr, lsattr string
}

func startWithFlags(t *testing.T) (tools flagTools, a, b *cluster.Mount) {
	testenv.Root(t)
	tools.chattr, tools.lsattr = testenv.Program(t, "chattr"), testenv.Program(t, "lsattr")
	tools.c, a, b = startTwo(t)
	return tools, a, b
}

func (f flagTools) set(change, path string) { f.c.Run(f.chattr, change, path) }

func (f flagTools) get(path string) string {
	return strings.ReplaceAll(strings.Fields(f.c.Run(f.lsattr, "-d", path))[0], "-", "")
}

// wantAllowed wants the calls with those names to succeed, and the others to fail with EPERM.
func wantAllowed(t *testing.T, what string, outcomes map[string]error, allowed ...string) {
	t.Helper()
	for name, err := range outcomes {
		if ok := slices.Contains(allowed, name); ok && err != nil || !ok && !errors.Is(err, syscall.EPERM) {
			t.Errorf("%s: %s gave %v", what, name, err)
		}
	}
}

// changesOfAnyInode tries what applies to both a file and a folder.
func changesOfAnyInode(path, sibling string) map[string]error {
	now := unix.Timespec{Nsec: unix.UTIME_NOW}
	return map[string]error{
		"chmod":       os.Chmod(path, 0o700),
		"chown":       os.Chown(path, user, user),
		"utimes":      os.Chtimes(path, time.Unix(5, 0), time.Unix(5, 0)),
		"touch":       unix.UtimesNano(path, []unix.Timespec{now, now}),
		"setxattr":    unix.Setxattr(path, "user.new", nil, 0),
		"removexattr": unix.Removexattr(path, "user.old"),
		"set layout":  unix.Setxattr(path, "user.pfs.copies", []byte("1"), 0),
		"rename":      unix.Rename(path, path+".moved"),
		"rename over": unix.Rename(sibling, path),
		"exchange":    unix.Renameat2(unix.AT_FDCWD, sibling, unix.AT_FDCWD, path, unix.RENAME_EXCHANGE),
	}
}

func TestFlagsOfAFileHoldOnEveryMount(t *testing.T) {
	tools, a, b := startWithFlags(t)
	put(t, a.Path("sibling"), nil)
	for flag, allowed := range map[string][]string{"i": nil, "a": {"touch", "open to append", "reserve", "write at the end"}} {
		for _, size := range []int{10, 100 << 10} {
			for _, m := range []*cluster.Mount{a, b} {
				name, data := fmt.Sprint(flag, size, m == a), gen.Bytes(1, size)
				path := m.Path(name)
				put(t, path, nil)
				check(t, unix.Setxattr(path, "user.old", nil, 0))
				// These bytes are still in the client when the flag is set.
				early := open(t, path, os.O_RDWR)
				check(t, errorOf(early.Write(data)))
				tools.set("+"+flag, a.Path(name))
				expect.Equal(t, "the flags", tools.get(b.Path(name)), flag)

				fd, sibling := int(early.Fd()), open(t, m.Path("sibling"), os.O_RDWR)
				check(t, errorOf(sibling.WriteString("xx")))
				wantAllowed(t, name, changesOfAnyInode(path, m.Path("sibling")), allowed...)
				wantAllowed(t, name, map[string]error{
					"open to write":    tryOpen(path, os.O_WRONLY),
					"open to append":   tryOpen(path, os.O_WRONLY|os.O_APPEND),
					"open to empty":    tryOpen(path, os.O_WRONLY|os.O_APPEND|os.O_TRUNC),
					"read and empty":   tryOpen(path, os.O_RDONLY|os.O_TRUNC),
					"truncate":         os.Truncate(path, 1),
					"ftruncate up":     early.Truncate(1 << 20),
					"link":             os.Link(path, path+".link"),
					"unlink":           unix.Unlink(path),
					"overwrite":        errorOf(early.WriteAt([]byte("xx"), int64(size-1))),
					"copy over":        errorOf(unix.CopyFileRange(int(sibling.Fd()), new(int64), fd, new(int64), 2, 0)),
					"punch":            unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, 5),
					"zero":             unix.Fallocate(fd, unix.FALLOC_FL_ZERO_RANGE, 0, 5),
					"reserve":          unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, 5),
					"write at the end": errorOf(early.WriteString("more")),
				}, allowed...)
				if flag == "a" {
					data = append(data, "more"...)
				}
				expect.File(t, a.Path(name), data)
				expect.File(t, b.Path(name), data)

				tools.set("-"+flag, b.Path(name))
				check(t, errorOf(early.WriteAt([]byte("x"), 0)))
				check(t, errors.Join(early.Close(), os.Remove(path)))
			}
		}
	}
}

func TestFlagsOfAFolder(t *testing.T) {
	tools, a, b := startWithFlags(t)
	additions := []string{"touch", "create", "mkdir", "symlink", "link in", "move in", "unnamed file", "write an entry"}
	for flag, allowed := range map[string][]string{"i": {"write an entry"}, "a": additions} {
		check(t, errors.Join(os.MkdirAll(a.Path(flag, "sub"), 0o755), os.Mkdir(a.Path(flag+".sibling"), 0o755)))
		for _, name := range []string{flag + "/old", "linked", "moved", "replacing"} {
			put(t, a.Path(name), nil)
		}
		check(t, unix.Setxattr(a.Path(flag), "user.old", nil, 0))
		tools.set("+"+flag, a.Path(flag))
		expect.Equal(t, "the flags", tools.get(b.Path(flag)), flag)
		wantAllowed(t, flag, changesOfAnyInode(b.Path(flag), b.Path(flag+".sibling")), allowed...)
		wantAllowed(t, flag, map[string]error{
			"create":         tryOpen(b.Path(flag, "new"), os.O_CREATE|os.O_WRONLY),
			"mkdir":          os.Mkdir(b.Path(flag, "folder"), 0o755),
			"symlink":        os.Symlink("old", b.Path(flag, "symlink")),
			"link in":        os.Link(b.Path("linked"), b.Path(flag, "link")),
			"move in":        unix.Rename(b.Path("moved"), b.Path(flag, "moved")),
			"unnamed file":   tryOpen(b.Path(flag), unix.O_TMPFILE|os.O_WRONLY),
			"write an entry": os.WriteFile(b.Path(flag, "old"), []byte("data"), 0o644),
			"replace":        unix.Rename(b.Path("replacing"), b.Path(flag, "old")),
			"move within":    unix.Rename(b.Path(flag, "old"), b.Path(flag, "other")),
			"move out":       unix.Rename(b.Path(flag, "old"), b.Path("out")),
			"unlink":         unix.Unlink(b.Path(flag, "old")),
			"rmdir an entry": unix.Rmdir(b.Path(flag, "sub")),
			"rmdir":          unix.Rmdir(b.Path(flag)),
		}, allowed...)
		if flag == "a" {
			expect.Equal(t, "the flags of a new entry", tools.get(a.Path(flag, "new")), "")
		}
		tools.c.PFS("migrate", "--stripe-size", "8K", a.Path(flag, "old"))
		tools.set("-"+flag, b.Path(flag))
		check(t, os.RemoveAll(a.Path(flag)))
	}
}

func TestOnlyThePrivilegedSetFlags(t *testing.T) {
	tools, a, _ := startWithFlags(t)
	c, path := tools.c, a.Path("f")
	put(t, path, nil)
	check(t, os.Chown(path, user, user))
	expect.Text(t, c.Try(asUser(t, user, tools.chattr, "+i", path)...).Stderr, "not permitted")
	expect.Text(t, c.Try(testenv.Program(t, "setpriv"), "--bounding-set=-linux_immutable", tools.chattr, "+a", path).Stderr, "not permitted")
	expect.Text(t, c.Try(tools.chattr, "+d", path).Stderr, "not supported")
	expect.Text(t, c.Try(tools.chattr, "+i", c.Mount("-o", "ro").Path("f")).Stderr, "Read-only")
	expect.Equal(t, "the flags", tools.get(path), "")
	tools.set("+ia", path)
	expect.Text(t, c.Try(asUser(t, user, tools.chattr, "-i", path)...).Stderr, "not permitted")
	expect.Equal(t, "the flags", tools.get(path), "ia")
}

func TestAppendersOnTwoMountsAndAMapping(t *testing.T) {
	tools, a, b := startWithFlags(t)
	want := gen.Bytes(2, 20<<10)
	put(t, a.Path("log"), want)
	tools.set("+a", a.Path("log"))
	files := []*os.File{open(t, a.Path("log"), os.O_RDWR|os.O_APPEND), open(t, b.Path("log"), os.O_RDWR|os.O_APPEND)}
	for i := range 20 {
		line := fmt.Appendln(nil, "line", i)
		check(t, errorOf(files[i%2].Write(line)))
		want = append(want, line...)
	}

	// Linux lets a FUSE file lose O_APPEND and be mapped, so it is the writes that must fail.
	fd := int(files[1].Fd())
	check(t, errorOf(unix.FcntlInt(uintptr(fd), unix.F_SETFL, 0)))
	expect.Error(t, "a write without O_APPEND", errorOf(unix.Pwrite(fd, []byte("x"), 0)), syscall.EPERM)
	store := "import mmap, sys; f = open(sys.argv[1], 'a+b'); m = mmap.mmap(f.fileno(), 0); m[:4] = b'gone'; m.flush()"
	expect.Equal(t, "a store in a mapping is saved", tools.c.Try(testenv.Program(t, "/usr/bin/python3"), "-c", store, b.Path("log")).Status == 0, false)
	expect.File(t, a.Path("log"), want)
	cluster.Await(t, "the refused store to leave the page cache", func() bool {
		got, err := os.ReadFile(b.Path("log"))
		return err == nil && slices.Equal(got, want)
	})
}

func TestFlagsOutliveAMigrationAndARestore(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{Servers: 2})
	ctx, first, data := t.Context(), c.Dial(), gen.Bytes(3, 100<<10)
	want := map[string]client.Flags{"/frozen": client.Immutable, "/log": client.AppendOnly}
	for name, flags := range want {
		check(t, errors.Join(first.WriteFile(ctx, name, data, 0o644), first.SetFlags(ctx, name, flags)))
		c.PFS("migrate", "--copies", "2", "pfs:"+name)
	}
	check(t, first.Close())
	c.PFS("backup", c.Path("saved"))
	c.Meta.Stop()
	check(t, os.RemoveAll(c.Meta.Dir))
	c.Meta.Args = append(c.Meta.Args, "--restore", c.Path("saved"))
	c.Meta.Start()
	c.Meta.AwaitOutput("the restore is complete")

	second := c.Dial()
	for name, flags := range want {
		got, errFlags := second.Flags(ctx, name)
		l, errLayout := second.Layout(ctx, name)
		content, errRead := second.ReadFile(ctx, name)
		check(t, errors.Join(errFlags, errLayout, errRead, expect.SameBytes(content, data)))
		expect.Equal(t, "flags and copies of "+name, fmt.Sprint(got, l.Copies), fmt.Sprint(flags, 2))
		expect.Error(t, "writing "+name, second.WriteFile(ctx, name, nil, 0o644), syscall.EPERM)
		expect.Error(t, "removing "+name, second.Remove(ctx, name), syscall.EPERM)
	}
}

// While a file is immutable its pages are read without the exclusive lease that a store needs.
func TestAStoreIsSeenOnceTheSameMountHasClearedTheFlag(t *testing.T) {
	tools, a, b := startWithFlags(t)
	put(t, a.Path("f"), []byte("data"))
	// The open of chattr could make the kernel drop the pages.
	const script = `
import fcntl, mmap, struct, sys
here, there, request, immutable = sys.argv[1:]
f = open(here, "r+b")
def set_flags(flags): fcntl.ioctl(f, int(request), struct.pack("i", flags))
set_flags(int(immutable))
m = mmap.mmap(f.fileno(), 0)
assert m[:] == b"data"
set_flags(0)
m[:] = b"news"
print(open(there).read())
`
	seen := tools.c.Run(testenv.Program(t, "/usr/bin/python3"), "-c", script, a.Path("f"), b.Path("f"), fmt.Sprint(uint32(unix.FS_IOC_SETFLAGS)), fmt.Sprint(uint32(client.Immutable)))
	expect.Equal(t, "what the other mount reads", strings.TrimSpace(seen), "news")
}
