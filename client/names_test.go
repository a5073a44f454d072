package client_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/fstest"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/gen"
)

func TestFS(t *testing.T) {
	t.Parallel()
	a, b := twoClients(t)
	ctx := t.Context()
	check(t, a.MkdirAll(ctx, "/top/sub/empty", 0o755))
	check(t, a.WriteFile(ctx, "/top/small", []byte("hello"), 0o644))
	check(t, a.WriteFile(ctx, "/top/sub/striped", randomBytes(gen.Rand(t), 4200), 0o600, narrow))
	check(t, a.WriteFile(ctx, "/top/sub/nothing", nil, 0o644))
	check(t, a.Symlink(ctx, "../small", "/top/sub/link"))
	tree := b.FS(ctx, "/top")
	check(t, fstest.TestFS(tree, "small", "sub/striped", "sub/nothing", "sub/link", "sub/empty"))
	_, err := tree.Open("sub/missing")
	if e, ok := errors.AsType[*fs.PathError](err); !ok || e.Path != "sub/missing" || !os.IsNotExist(err) {
		t.Errorf("a missing file: %#v", err)
	}
}

func TestPathsStayInTheCluster(t *testing.T) {
	c, _ := twoClients(t)
	ctx := t.Context()
	check(t, c.MkdirAll(ctx, "a/b", 0o755))
	check(t, c.WriteFile(ctx, "/a/\xff\n", []byte("x"), 0o644))
	check(t, c.Symlink(ctx, "/a", "a/b/absolute"))
	for _, name := range []string{"/../../a/\xff\n", "a/b/absolute/\xff\n", "a/b/absolute/../a/\xff\n"} {
		wantContent(t, c, name, []byte("x"))
	}
	check(t, c.Symlink(ctx, "a", "link0"))
	for i := range 40 {
		check(t, c.Symlink(ctx, fmt.Sprint("link", i), fmt.Sprint("link", i+1)))
	}
	check(t, errorOf(c.Stat(ctx, "link39")))
	wantError(t, errorOf(c.Stat(ctx, "link40")), syscall.ELOOP)
	wantError(t, errorOf(c.Stat(ctx, "")), fs.ErrNotExist)
	wantError(t, errorOf(c.Stat(ctx, "a\x00")), fs.ErrInvalid)
	wantError(t, c.Mkdir(ctx, strings.Repeat("n", 256), 0o755), syscall.ENAMETOOLONG)
	wantError(t, c.MkdirAll(ctx, "a/\xff\n/c", 0o755), syscall.ENOTDIR)
	if err := c.Mkdir(ctx, "a", 0o755); !os.IsExist(err) {
		t.Errorf("os.IsExist(%#v) is false", err)
	}
}

func TestRemoveAll(t *testing.T) {
	a, b := twoClients(t)
	ctx := t.Context()
	check(t, a.MkdirAll(ctx, "keep", 0o755))
	check(t, a.WriteFile(ctx, "keep/file", []byte("kept"), 0o644))
	check(t, a.MkdirAll(ctx, "tree/x/y", 0o755))
	for i := range 40 {
		check(t, a.Symlink(ctx, "/keep", fmt.Sprint("tree/x/", i)))
	}
	for _, name := range []string{"/", ".", "tree/..", "tree/."} {
		wantError(t, a.RemoveAll(ctx, name), fs.ErrInvalid)
	}
	check(t, a.RemoveAll(ctx, "missing/too"))
	check(t, a.RemoveAll(ctx, "tree/x/0/"))
	var both errgroup.Group
	both.Go(func() error { return a.RemoveAll(ctx, "tree") })
	both.Go(func() error { return b.RemoveAll(ctx, "tree") })
	check(t, both.Wait())
	wantError(t, errorOf(a.Stat(ctx, "tree")), fs.ErrNotExist)
	wantContent(t, b, "keep/file", []byte("kept"))
}

func TestLongListing(t *testing.T) {
	t.Parallel()
	a, b := twoClients(t)
	ctx := t.Context()
	check(t, a.Mkdir(ctx, "long", 0o755))
	var want []string
	var making errgroup.Group
	making.SetLimit(32)
	for i := range 2500 {
		name := fmt.Sprintf("%04d", i)
		want = append(want, name)
		making.Go(func() error { return a.Symlink(ctx, "target", "long/"+name) })
	}
	check(t, making.Wait())
	dir := open(t, b, "long", os.O_RDONLY)
	for range 2 {
		var got []string
		entries, err := dir.ReadDir(333)
		for ; err == nil; entries, err = dir.ReadDir(333) {
			for _, entry := range entries {
				got = append(got, entry.Name())
			}
		}
		if slices.Sort(got); !errors.Is(err, io.EOF) || !slices.Equal(got, want) {
			t.Fatalf("%d names, then %v", len(got), err)
		}
		must(dir.Seek(0, io.SeekStart))
	}
	check(t, b.RemoveAll(ctx, "long"))
}

func TestOpenSurvivesRaces(t *testing.T) {
	t.Parallel()
	a, b := twoClients(t)
	ctx := t.Context()
	check(t, a.WriteFile(ctx, "replaced", []byte("whole"), 0o644))
	var winners atomic.Int32
	var all errgroup.Group
	for i, c := range []*client.Client{a, b, a, b} {
		all.Go(func() error {
			for round := range 40 {
				if f, err := c.OpenFile(ctx, fmt.Sprint("once", round), create|os.O_EXCL, 0o644); err == nil {
					winners.Add(1)
					f.Close()
				}
				err := errors.Join(
					c.MkdirAll(ctx, fmt.Sprintf("%d/x/y", round), 0o755),
					c.WriteFile(ctx, "contested", []byte("x"), 0o644),
					c.RemoveAll(ctx, "contested"),
					c.WriteFile(ctx, fmt.Sprint("new", i), []byte("whole"), 0o644),
					c.Rename(ctx, fmt.Sprint("new", i), "replaced"),
				)
				if got, readErr := c.ReadFile(ctx, "replaced"); err != nil || string(got) != "whole" {
					return fmt.Errorf("read %q: %w", got, errors.Join(err, readErr))
				}
			}
			return nil
		})
	}
	check(t, all.Wait())
	if winners.Load() != 40 {
		t.Errorf("O_EXCL created 40 names %d times", winners.Load())
	}
}

func TestCacheAgreesWithARefusal(t *testing.T) {
	c, _ := twoClients(t)
	ctx := t.Context()
	for round := range 50 {
		name := fmt.Sprint(round)
		wantError(t, errorOf(c.Stat(ctx, name)), fs.ErrNotExist)
		var making, removing errgroup.Group
		for range 8 {
			making.Go(func() error {
				_ = c.Mkdir(ctx, name, 0o755) // all but one are refused
				return errorOf(c.Stat(ctx, name))
			})
		}
		check(t, making.Wait())
		for range 8 {
			removing.Go(func() error {
				_ = c.Remove(ctx, name)
				if _, err := c.Stat(ctx, name); err == nil {
					return fmt.Errorf("%s is still there", name)
				}
				return nil
			})
		}
		check(t, removing.Wait())
	}
}
