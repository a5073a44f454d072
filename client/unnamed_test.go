package client_test

import (
	"io/fs"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/gen"
)

func TestUnnamedFileAppearsWhole(t *testing.T) {
	a, b := twoClients(t)
	ctx, data, then := t.Context(), randomBytes(gen.Rand(t), 100<<10), time.Unix(1e9, 7)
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
