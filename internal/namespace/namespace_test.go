package namespace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

func folder(ino, parent uint64, entries int64) *wire.Inode {
	return &wire.Inode{Ino: ino, Parent: parent, Mode: syscall.S_IFDIR, Nlink: 2, Size: entries}
}

// Each rename is tried on a real filesystem too, which must give the same errno.
func TestRenamesAgreeWithLinux(t *testing.T) {
	tree := map[string]*wire.Inode{
		".": folder(1, 1, 4), "a": folder(2, 1, 1), "a/b": folder(3, 2, 0), "empty": folder(4, 1, 0),
		"file": {Ino: 5, Mode: syscall.S_IFREG, Nlink: 1}, "other": {Ino: 6, Mode: syscall.S_IFREG, Nlink: 1},
	}
	byIno := func(ino uint64) (*wire.Inode, error) {
		for _, n := range tree {
			if n.Ino == ino {
				return n, nil
			}
		}
		return nil, syscall.ESTALE
	}
	entry := func(path string) Entry { return Entry{tree[filepath.Dir(path)], tree[path]} }
	paths := []string{"a", "a/b", "a/b/new", "empty", "file", "other", "new"}
	for _, flags := range []uint{0, unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE} {
		for _, from := range paths {
			for _, to := range paths {
				dir := t.TempDir()
				expect.NoError(t, errors.Join(os.MkdirAll(dir+"/a/b", 0o755), os.Mkdir(dir+"/empty", 0o755), os.WriteFile(dir+"/file", nil, 0o644), os.WriteFile(dir+"/other", nil, 0o644)))
				want := unix.Renameat2(unix.AT_FDCWD, dir+"/"+from, unix.AT_FDCWD, dir+"/"+to, flags)
				req := &wire.RenameRequest{NoReplace: flags == unix.RENAME_NOREPLACE, Exchange: flags == unix.RENAME_EXCHANGE}
				if got := CheckRename(req, entry(from), entry(to), byIno); !errors.Is(got, want) {
					t.Errorf("renaming %s to %s with flags %d gives %v, and on Linux %v", from, to, flags, got, want)
				}
			}
		}
	}
}

func TestNames(t *testing.T) {
	for name, want := range map[string]error{
		"a b\n\xff": nil, "...": nil, strings.Repeat("n", 255): nil, strings.Repeat("n", 256): syscall.ENAMETOOLONG,
		"": syscall.EINVAL, ".": syscall.EINVAL, "..": syscall.EINVAL, "a/b": syscall.EINVAL, "a\x00": syscall.EINVAL,
	} {
		expect.Equal(t, fmt.Sprintf("the name %q", name), CheckName(name), want)
	}
}

func TestADefaultACLIsInheritedAndFollowsChmod(t *testing.T) {
	// user::rwx user:7:rw- group::r-x mask::rwx other::---
	list := []byte{2, 0, 0, 0, 1, 0, 7, 0, 0, 0, 0, 0, 2, 0, 6, 0, 7, 0, 0, 0, 4, 0, 5, 0, 0, 0, 0, 0, 16, 0, 7, 0, 0, 0, 0, 0, 32, 0, 0, 0, 0, 0, 0, 0}
	dir, ofDir := &wire.Inode{Mode: syscall.S_IFDIR | syscall.S_ISGID, Gid: 50}, &wire.Xattrs{}
	req := &wire.CreateRequest{Mode: syscall.S_IFREG | 0o666, Umask: 0o077, Gid: 9}
	plain, err := Inherit(dir, ofDir, req)
	expect.NoError(t, errors.Join(err, ApplyXattr(dir, ofDir, &wire.SetXattrRequest{Xattr: &wire.Xattr{Name: []byte(wire.XattrDefaultACL), Value: list}})))
	in, err := Inherit(dir, ofDir, req)
	expect.NoError(t, err)
	expect.Equal(t, "the modes and the group", fmt.Sprintf("%o %o %d", plain.Mode, in.Mode, in.GID), "100600 100660 50")

	n, named := &wire.Inode{Mode: in.Mode, Gid: in.GID}, &auth.User{UID: 7, GIDs: []uint32{7}}
	expect.Equal(t, "the named user may write", Permits(named, n, in.Xattrs, wire.RightWrite), true)
	changed, err := ApplyChange(n, in.Xattrs, &wire.AttrChange{Mode: new(uint32(0o640))})
	expect.NoError(t, err)
	expect.Equal(t, "after chmod 640", fmt.Sprint(changed, Permits(named, n, in.Xattrs, wire.RightWrite), Permits(named, n, in.Xattrs, wire.RightRead)), "true false true")
}
