package keys

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

func wantContent(t *testing.T, c *client.Client, file string, want []byte) {
	t.Helper()
	if got, err := c.ReadFile(t.Context(), file); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s: %d bytes and %v, want %d bytes", file, len(got), err, len(want))
	}
}

func TestAUserWorksWithItsOwnFiles(t *testing.T) {
	r := newRig(t)
	ctx, c := t.Context(), r.dial(r.issue(aliceUID))
	check(t, c.MkdirAll(ctx, "/shared/a/b", 0o755))
	// As on Linux, the mode counts from the next open.
	f := get(c.OpenFile(ctx, "/shared/a/b/f", os.O_RDWR|os.O_CREATE, 0o400))(t)
	get(f.Write(large[:100]))(t)
	get(f.Write(large[100:]))(t)
	check(t, f.Truncate(1<<20))
	get(f.WriteAt(large[1<<20:], 1<<20))(t)
	check(t, f.Sync())
	check(t, f.Close())
	_, err := c.OpenFile(ctx, "/shared/a/b/f", os.O_WRONLY, 0)
	expect.Error(t, "open a read-only file to write", err, syscall.EACCES)
	expect.Error(t, "truncate it", c.Truncate(ctx, "/shared/a/b/f", 0), syscall.EACCES)

	check(t, c.Link(ctx, "/shared/a/b/f", "/shared/a/link"))
	check(t, c.Rename(ctx, "/shared/a/b", "/shared/b"))
	check(t, c.Remove(ctx, "/shared/b/f"))
	check(t, c.Chmod(ctx, "/shared/a/link", 0o600))
	check(t, c.Chtimes(ctx, "/shared/a/link", time.Unix(1, 0), time.Unix(2, 0)))
	get(c.Migrate(ctx, "/shared/a/link", layout.Layout{StripeSize: 64 << 10}))(t)
	wantContent(t, c, "/shared/a/link", large)
	wantContent(t, r.dial(r.issue(aliceUID)), "/shared/a/link", large)
	expect.Error(t, "give a file away", c.Chown(ctx, "/shared/a/link", bobUID, -1), syscall.EPERM)
	expect.Error(t, "give it to another group", c.Chown(ctx, "/shared/a/link", -1, teamGID), syscall.EPERM)
	expect.Error(t, "make a folder in root's", c.Mkdir(ctx, "/mine", 0o755), syscall.EACCES)
	expect.Error(t, "remove a name that root's folder lacks", c.Remove(ctx, "/missing"), syscall.ENOENT)
	check(t, c.RemoveAll(ctx, "/shared/a"))
}

func TestRightsEndAtOnceButNotForOpenFiles(t *testing.T) {
	r := newRig(t)
	ctx, alice, bob := t.Context(), r.dial(r.issue(aliceUID)), r.dial(r.issue(bobUID))
	check(t, alice.Mkdir(ctx, "/shared/d", 0o755))
	check(t, alice.WriteFile(ctx, "/shared/d/f", large, 0o644))
	wantContent(t, bob, "/shared/d/f", large)
	get(bob.ReadDir(ctx, "/shared/d"))(t)
	open := get(bob.Open(ctx, "/shared/d/f"))(t)

	check(t, alice.Chmod(ctx, "/shared/d/f", 0o600))
	_, err := bob.Open(ctx, "/shared/d/f")
	expect.Error(t, "open after chmod", err, syscall.EACCES)
	check(t, alice.Chmod(ctx, "/shared/d", 0o700))
	_, err = bob.Stat(ctx, "/shared/d/f")
	expect.Error(t, "stat a cached name", err, syscall.EACCES)
	_, err = bob.ReadDir(ctx, "/shared/d")
	expect.Error(t, "list a cached folder", err, syscall.EACCES)

	check(t, alice.Truncate(ctx, "/shared/d/f", 2<<20))
	if got := get(io.ReadAll(open))(t); !bytes.Equal(got, large[:2<<20]) {
		t.Errorf("the open file gives %d bytes", len(got))
	}
}

// accessACL gives one more user some rights, and the file's group none.
func accessACL(uid uint32, rights uint16) []byte {
	b := binary.LittleEndian.AppendUint32(nil, 2)
	for _, e := range [][3]uint32{{1, 6, 0}, {2, uint32(rights), uid}, {4, 0, 0}, {0x10, 6, 0}, {0x20, 0, 0}} {
		b = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(b, uint16(e[0])), uint16(e[1])), e[2])
	}
	return b
}

func TestGroupsAndACLs(t *testing.T) {
	r := newRig(t)
	ctx := t.Context()
	alice, bob, carol := r.dial(r.issue(aliceUID, teamGID)), r.dial(r.issue(bobUID, teamGID)), r.dial(r.issue(1003))
	check(t, alice.WriteFile(ctx, "/shared/f", large, 0o640))
	check(t, alice.Chown(ctx, "/shared/f", -1, teamGID))
	wantContent(t, bob, "/shared/f", large)
	_, err := carol.Open(ctx, "/shared/f")
	expect.Error(t, "a stranger opens", err, syscall.EACCES)

	check(t, alice.SetXattr(ctx, "/shared/f", wire.XattrAccessACL, accessACL(1003, 4)))
	wantContent(t, carol, "/shared/f", large)
	_, err = bob.Open(ctx, "/shared/f")
	expect.Error(t, "the group opens, which the ACL leaves out", err, syscall.EACCES)
	expect.Error(t, "a reader writes", carol.WriteFile(ctx, "/shared/f", nil, 0), syscall.EACCES)
}

func TestWritingWithoutReading(t *testing.T) {
	r := newRig(t)
	ctx, alice, bob := t.Context(), r.dial(r.issue(aliceUID)), r.dial(r.issue(bobUID))
	check(t, alice.WriteFile(ctx, "/shared/box", []byte("first "), 0o600))
	check(t, alice.Chmod(ctx, "/shared/box", 0o722|os.ModeSetuid))
	f := get(bob.OpenFile(ctx, "/shared/box", os.O_WRONLY|os.O_APPEND, 0))(t)
	get(f.Write([]byte("second")))(t)
	check(t, f.Close())
	wantContent(t, alice, "/shared/box", []byte("first second"))
	if mode := get(alice.Stat(ctx, "/shared/box"))(t).Mode(); mode != 0o722 {
		t.Errorf("the mode after another's write is %v", mode)
	}
}

func TestUsersShareAFile(t *testing.T) {
	r := newRig(t)
	ctx, alice, bob := t.Context(), r.dial(r.issue(aliceUID)), r.dial(r.issue(bobUID))
	check(t, alice.WriteFile(ctx, "/shared/f", nil, 0o600))
	check(t, alice.Chmod(ctx, "/shared/f", 0o606))
	files := []*client.File{get(alice.OpenFile(ctx, "/shared/f", os.O_RDWR, 0))(t), get(bob.OpenFile(ctx, "/shared/f", os.O_RDWR, 0))(t)}
	const piece = 64 << 10
	for i := range len(large) / piece {
		get(files[i%2].WriteAt(large[i*piece:][:piece], int64(i*piece)))(t)
	}
	if size := get(r.dial(r.issue(1003, aliceUID)).Stat(ctx, "/shared/f"))(t).Size(); size != int64(len(large)) {
		t.Errorf("a user without rights sees a size of %d", size)
	}
	wantContent(t, r.admin, "/shared/f", large)
}
