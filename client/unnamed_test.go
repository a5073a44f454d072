package client_test

import (
	"io/fs"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/layout"
)

func TestUnnamedFileAppearsWhole(t *testing.T) {
	a, b := twoClients(t)
	ctx, data, then := t.Context(), randomBytes(newRand(t), 100<<10), time.Unix(1e9, 7)
	check(t, a.Mkdir(ctx, "run", 0o755))
	check(t, a.WriteFile(ctx, "taken", nil, 0o644))
	f := open(t, a, "run", os.O_WRONLY|unix.O_TMPFILE, narrow)
	must(f.Write(data))
	check(t, f.Chtimes(time.Time{}, then))
	if entries := must(b.ReadDir(ctx, "run")); len(entries) != 0 {
		t.Errorf("the folder has %v", entries)
	}
	wantError(t, f.Link("taken"), fs.ErrExist)
	check(t, f.Link("run/out"))
	check(t, f.Close())
	wantContent(t, b, "run/out", data)
	if got := must(b.Stat(ctx, "run/out")).ModTime(); !got.Equal(then) {
		t.Errorf("the file was modified at %v", got)
	}
	wantError(t, errorOf(a.OpenFile(ctx, "taken", os.O_RDWR|unix.O_TMPFILE, 0o600)), syscall.ENOTDIR)
	wantError(t, errorOf(a.OpenFile(ctx, "run", os.O_RDONLY|unix.O_TMPFILE, 0o600)), fs.ErrInvalid)
}

func TestSpecialFilesAndTimesOfLinks(t *testing.T) {
	a, b := twoClients(t)
	ctx, then := t.Context(), time.Unix(1e9, 7)
	check(t, a.Mknod(ctx, "null", fs.ModeDevice|fs.ModeCharDevice|0o600, unix.Mkdev(1, 300)))
	if st := must(b.Stat(ctx, "null")).Sys().(*syscall.Stat_t); st.Mode != syscall.S_IFCHR|0o600 || st.Rdev != unix.Mkdev(1, 300) {
		t.Errorf("the device is %+v", st)
	}
	wantError(t, a.Mknod(ctx, "other", fs.ModeDir, 0), fs.ErrInvalid)
	wantError(t, a.Mknod(ctx, "other", fs.ModeDevice, 1<<32), fs.ErrInvalid)
	check(t, a.Symlink(ctx, "null", "link"))
	check(t, a.Lchtimes(ctx, "link", then, then))
	if !must(b.Lstat(ctx, "link")).ModTime().Equal(then) || must(b.Stat(ctx, "link")).ModTime().Equal(then) {
		t.Error("the time went to the link's target")
	}
}

func TestPlacement(t *testing.T) {
	a, b := twoClients(t)
	ctx := t.Context()
	check(t, a.WriteFile(ctx, "f", []byte("small"), 0o644, client.WithLayout(layout.Layout{Servers: []layout.ServerID{3, 1}, Copies: 2})))
	p := must(b.Placement(ctx, "f"))
	if !p.Inline || len(p.Servers) != 2 || p.Servers[0][0] != 3 || p.Servers[1][0] != 1 || len(slices.Compact(p.Servers[0])) != 2 {
		t.Errorf("the placement is %+v", p)
	}
	check(t, a.WriteFile(ctx, "f", make([]byte, 1<<20), 0o644))
	if must(b.Placement(ctx, "f")).Inline {
		t.Error("a large file is inline")
	}
	wantError(t, errorOf(b.Placement(ctx, "/")), fs.ErrInvalid)
}
