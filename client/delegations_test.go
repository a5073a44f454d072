package client_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
)

// scratch returns two clients of a cluster in which changes are durable only at a sync.
func scratch(t *testing.T) (a, b *client.Client) {
	a, b = twoClients(t)
	check(t, a.SetLayout(t.Context(), "/", layout.Layout{Durable: layout.DurableAtFsync}))
	return a, b
}

// What a client shows of the changes that it has answered by itself must be what the kernel would
// do, and what another client then gets from the server, down to the nanosecond.
func TestIntentsArePredictedExactly(t *testing.T) {
	t.Parallel()
	r, ctx := gen.Rand(t), t.Context()
	a, b := scratch(t)
	for round := range 12 {
		top, local := fmt.Sprintf("/%d/", round), t.TempDir()+"/"
		check(t, a.Mkdir(ctx, top, 0o755))
		paths := []string{"."}
		for range 200 {
			p, q := randomPath(r), randomPath(r)
			if leaves(t, local, p) || leaves(t, local, q) {
				continue
			}
			op, got, want := randomCall(t, r, a, top, local, p, q)
			switch when := time.Unix(r.Int64N(1e9), 0); {
			case got != want:
			case r.IntN(6) == 0:
				data := randomBytes(r, r.IntN(40<<10>>r.IntN(8)))
				op, got, want = "write", outcome(a.WriteFile(ctx, top+p, data, 0o644)), outcome(os.WriteFile(local+p, data, 0o644))
			case r.IntN(6) == 0:
				mode := fs.FileMode(0o700 + r.IntN(0o100))
				op, got, want = "chmod", outcome(a.Chmod(ctx, top+p, mode)), outcome(os.Chmod(local+p, mode))
			case r.IntN(6) == 0:
				op, got, want = "chtimes", outcome(a.Chtimes(ctx, top+p, when, when)), outcome(os.Chtimes(local+p, when, when))
			}
			if paths = append(paths, p, q); got != want {
				t.Fatalf("%s(%s, %s) gave %s, want %s", op, p, q, got, want)
			}
		}
		for i, predicted := range lstatAll(t, a, top, paths) {
			if stored := lstatAll(t, b, top, paths[i:i+1])[0]; stored != predicted {
				t.Fatalf("%s was predicted as %s, and is stored as %s", paths[i], predicted, stored)
			}
		}
		if got, want := describeTree(t, b.FS(ctx, top)), describeTree(t, os.DirFS(local)); !slices.Equal(got, want) {
			t.Fatalf("the tree is\n%q, want\n%q", got, want)
		}
	}
}

// lstatAll describes each path with all its attributes but the access time.
func lstatAll(t *testing.T, c *client.Client, top string, paths []string) (lines []string) {
	for _, p := range paths {
		info, err := c.Lstat(t.Context(), top+p)
		if err != nil {
			lines = append(lines, outcome(err))
			continue
		}
		st := *info.Sys().(*syscall.Stat_t)
		st.Atim = syscall.Timespec{}
		lines = append(lines, fmt.Sprintf("%+v", st))
	}
	return lines
}

func TestChangesInScratchShareTheirRequests(t *testing.T) {
	const files = 400
	ctx := t.Context()
	a, b := scratch(t)
	// The log is sent ten times a second, however few changes a slow machine has made by then.
	wantFew := func(what string, work func(name string) error) {
		t.Helper()
		began := time.Now()
		meta, _ := messages(a, func() {
			for i := range files {
				check(t, work(fmt.Sprint("d/", i)))
			}
		})
		if limit := files/10 + 4*uint64(time.Since(began)/(100*time.Millisecond)); meta > limit {
			t.Errorf("%s %d files took %d requests, want at most %d", what, files, meta, limit)
		}
	}
	check(t, a.Mkdir(ctx, "d", 0o755))
	wantFew("making", func(name string) error {
		return errors.Join(a.WriteFile(ctx, "d/new", []byte(name), 0o644), a.Chmod(ctx, "d/new", 0o600), a.Rename(ctx, "d/new", name))
	})
	wantContent(t, b, "d/399", []byte("d/399"))
	if listed := len(must(b.ReadDir(ctx, "d"))); listed != files {
		t.Fatalf("another client lists %d files", listed)
	}
	open := open(t, b, "d/200", os.O_RDONLY)
	// A folder is delegated again once nobody else has looked at it for a tenth of a second.
	time.Sleep(110 * time.Millisecond)
	must(a.ReadDir(ctx, "d"))
	wantFew("removing", func(name string) error { return a.Remove(ctx, name) })
	wantError(t, errorOf(b.Stat(ctx, "d/399")), fs.ErrNotExist)
	if info := must(open.Stat()); info.Size() != 5 || info.Sys().(*syscall.Stat_t).Nlink != 0 {
		t.Errorf("the file that was open elsewhere is now %+v", info.Sys())
	}
}

func TestAnOpenNewFileShowsElsewhere(t *testing.T) {
	a, b := twoClients(t)
	ctx := t.Context()
	check(t, errors.Join(a.Mkdir(ctx, "d", 0o755), a.WriteFile(ctx, "d/first", nil, 0o644)))
	f := open(t, a, "d/f", create|os.O_EXCL)
	must(f.Write([]byte("open")))
	wantError(t, errorOf(b.OpenFile(ctx, "d/f", create|os.O_EXCL, 0o644)), fs.ErrExist)
	wantContent(t, b, "d/f", []byte("open"))
	check(t, f.Close())
}
