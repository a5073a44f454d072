package client_test

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAttributes(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o027))
	a, b := twoClients(t)
	ctx := t.Context()
	stat := func(name string) (fs.FileMode, *syscall.Stat_t) {
		info := must(b.Lstat(ctx, name))
		return info.Mode(), info.Sys().(*syscall.Stat_t)
	}
	f := must(a.Create(ctx, "file"))
	if mode, st := stat("file"); mode != 0o640 || int(st.Uid) != os.Geteuid() || int(st.Gid) != os.Getegid() {
		t.Errorf("a new file has the mode %v and belongs to %d:%d", mode, st.Uid, st.Gid)
	}
	check(t, a.Symlink(ctx, "file", "link"))
	check(t, a.Chmod(ctx, "link", 0o755|fs.ModeSetuid|fs.ModeSticky))
	if mode, _ := stat("file"); mode != 0o755|fs.ModeSetuid|fs.ModeSticky {
		t.Errorf("the mode is %v", mode)
	}
	check(t, errors.Join(a.Chown(ctx, "link", 7, -1), f.Chown(-1, 8), a.Lchown(ctx, "link", 9, 9)))
	if mode, st := stat("file"); mode != 0o755|fs.ModeSticky || st.Uid != 7 || st.Gid != 8 {
		t.Errorf("after chown the mode is %v and the owner %d:%d", mode, st.Uid, st.Gid)
	}
	if _, st := stat("link"); st.Uid != 9 {
		t.Errorf("the link belongs to %d", st.Uid)
	}
	atime, mtime := time.Unix(-5, 6), time.Unix(1e9, 123456789)
	check(t, errors.Join(f.Chmod(0o600), a.Chtimes(ctx, "file", atime, time.Time{}), a.Chtimes(ctx, "file", time.Time{}, mtime), f.Close()))
	if mode, st := stat("file"); mode != 0o600 || st.Atim.Nano() != atime.UnixNano() || st.Mtim.Nano() != mtime.UnixNano() {
		t.Errorf("the mode is %v and the times are %v and %v", mode, st.Atim, st.Mtim)
	}
	wantError(t, a.Chtimes(ctx, "file", atime, mtime.AddDate(1000, 0, 0)), fs.ErrInvalid)
	wantError(t, a.Chown(ctx, "file", -2, 0), fs.ErrInvalid)
}

func TestXattrs(t *testing.T) {
	a, b := twoClients(t)
	ctx := t.Context()
	wantError(t, errorOf(b.GetXattr(ctx, "/", "user.b")), syscall.ENODATA)
	check(t, errors.Join(a.SetXattr(ctx, "/", "user.b", []byte("value")), a.SetXattr(ctx, "/", "user.a", nil)))
	for range 2 {
		value := must(b.GetXattr(ctx, "/", "user.b"))
		if string(value) != "value" {
			t.Errorf("the value is %q", value)
		}
		clear(value) // it is the caller's own
	}
	if names := must(b.ListXattrs(ctx, "/")); !slices.Equal(names, []string{"user.a", "user.b"}) {
		t.Errorf("the names are %q", names)
	}
	check(t, a.RemoveXattr(ctx, "/", "user.b"))
	wantError(t, b.RemoveXattr(ctx, "/", "user.b"), syscall.ENODATA)
	wantError(t, a.SetXattr(ctx, "/", "user.big", make([]byte, 64<<10+1)), syscall.E2BIG)
	for _, name := range []string{"", "plain", "user.", "system.x", "user.pfs.stripe_size", "user.pvfs2.num_dfiles"} {
		wantError(t, a.SetXattr(ctx, "/", name, []byte("1")), errors.ErrUnsupported)
	}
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
