package client_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/gen"
)

// Random calls on random paths must end as they do in a local folder, errno and
// all, whichever of two clients makes them.
func TestNamespaceMatchesTheKernels(t *testing.T) {
	t.Parallel()
	r := gen.Rand(t)
	a, b := twoClients(t)
	for round := range 12 {
		top, local := fmt.Sprintf("/%d/", round), t.TempDir()+"/"
		check(t, a.Mkdir(t.Context(), top, 0o755))
		var history []string
		for range 250 {
			p, q := randomPath(r), randomPath(r)
			if leaves(t, local, p) || leaves(t, local, q) {
				continue
			}
			c := []*client.Client{a, a, b}[r.IntN(3)]
			op, got, want := randomCall(t, r, c, top, local, p, q)
			history = append(history, fmt.Sprintf("%s(%s, %s): %s", op, p, q, got))
			if got != want {
				t.Fatalf("%s\nwant %s", strings.Join(history, "\n"), want)
			}
		}
		if got, want := describeTree(t, b.FS(t.Context(), top)), describeTree(t, os.DirFS(local)); !slices.Equal(got, want) {
			t.Fatalf("the tree is\n%q, want\n%q", got, want)
		}
		check(t, b.RemoveAll(t.Context(), top))
		wantError(t, errorOf(a.Lstat(t.Context(), top)), fs.ErrNotExist)
	}
}

func randomPath(r *rand.Rand) string {
	names := []string{"a", "b", "c", "d", "a", "b", "c", "d", "a", "b", ".", ".."}
	p := names[r.IntN(len(names))]
	for r.IntN(5) < 2 {
		p += []string{"/", "/", "//"}[r.IntN(3)] + names[r.IntN(len(names))]
	}
	if r.IntN(10) == 0 {
		p += "/"
	}
	return p
}

// leaves reports whether a path leads out of a local folder.
func leaves(t *testing.T, dir, p string) bool {
	top := must(os.Open(dir))
	defer top.Close()
	for {
		fd, err := unix.Openat2(int(top.Fd()), p, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH})
		switch {
		case err == nil:
			check(t, unix.Close(fd))
			return false
		case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ELOOP):
			return false
		case errors.Is(err, unix.EXDEV):
			return true
		case !errors.Is(err, unix.EAGAIN):
			testenv.Missing(t, "needs openat2: "+err.Error())
		}
	}
}

func randomCall(t *testing.T, r *rand.Rand, c *client.Client, top, local, p, q string) (op, got, want string) {
	ctx := t.Context()
	switch r.IntN(11) {
	case 0, 1:
		return "mkdir", outcome(c.Mkdir(ctx, top+p, 0o777)), outcome(os.Mkdir(local+p, 0o777))
	case 2:
		return "symlink", outcome(c.Symlink(ctx, p, top+q)), outcome(os.Symlink(p, local+q))
	case 3:
		return "link", outcome(c.Link(ctx, top+p, top+q)), outcome(os.Link(local+p, local+q))
	case 4:
		got, want = outcome(c.Rename(ctx, top+p, top+q)), outcome(syscall.Rename(local+p, local+q))
		if want == syscall.ENOTEMPTY.Error() && (got == syscall.EISDIR.Error() || got == syscall.ENOTDIR.Error()) {
			want = got // a file can't replace a folder above it for two reasons
		}
		return "rename", got, want
	case 5:
		got, want = outcome(c.Remove(ctx, top+p)), outcome(os.Remove(local+p))
		if strings.HasSuffix(strings.TrimRight(p, "/"), "..") && want == syscall.ENOTEMPTY.Error() {
			want = syscall.EINVAL.Error() // as for "."
		}
		return "remove", got, want
	case 6:
		return "stat", describe(c.Stat(ctx, top+p)), describe(os.Stat(local + p))
	case 7:
		return "lstat", describe(c.Lstat(ctx, top+p)), describe(os.Lstat(local + p))
	case 8:
		size := r.Int64N(100)
		return "truncate", outcome(c.Truncate(ctx, top+p, size)), outcome(os.Truncate(local+p, size))
	}
	flag := []int{
		os.O_RDONLY, os.O_RDWR, os.O_WRONLY | os.O_TRUNC, syscall.O_DIRECTORY, syscall.O_NOFOLLOW,
		create, create, os.O_CREATE, create | os.O_EXCL, create | os.O_TRUNC, create | syscall.O_NOFOLLOW,
	}[r.IntN(11)]
	f, err := c.OpenFile(ctx, top+p, flag, 0o666)
	if err == nil {
		err = f.Close()
	}
	g, localErr := os.OpenFile(local+p, flag, 0o666)
	if localErr == nil {
		localErr = g.Close()
	}
	return fmt.Sprintf("open %#x", flag), outcome(err), outcome(localErr)
}

func outcome(err error) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Sprint(err)
}

func describe(info fs.FileInfo, err error) string {
	if err != nil {
		return outcome(err)
	}
	st := info.Sys().(*syscall.Stat_t)
	if info.IsDir() {
		return fmt.Sprint(info.Name(), info.Mode(), st.Uid)
	}
	return fmt.Sprint(info.Name(), info.Mode(), st.Uid, info.Size(), st.Nlink)
}

func describeTree(t *testing.T, tree fs.FS) (lines []string) {
	check(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && name != "." {
			target, _ := fs.ReadLink(tree, name)
			lines = append(lines, name+" "+describe(entry.Info())+" "+target)
		}
		return err
	}))
	return lines
}
