package formats

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// The fixtures hold all of this, so it must stay as it is.
var (
	noise = gen.Bytes(0, 40_000)
	when  = time.Unix(1_600_000_000, 123_456_789)
	files = map[string]struct {
		layout layout.Layout
		data   []byte
	}{
		"/d/inline":    {layout.Layout{}, noise[:100]},
		"/d/latin\xe9": {layout.Layout{}, nil},
		"/d/striped":   {layout.Layout{StripeSize: 4096}, noise},
		"/d/copies":    {layout.Layout{StripeSize: 8192, Copies: 2}, noise[:20_000]},
		"/d/basic":     {layout.Layout{Distribution: layout.Basic, InlineSize: layout.NoInline}, noise[:5000]},
		"/d/bands":     {layout.Layout{StripeSize: 4096, Bands: 2, BandStripes: 2}, noise[:30_000]},
		"/d/strips":    {layout.Layout{Strips: []layout.Strip{{Object: 1, Size: 100}, {Object: 0, Size: 7000}}}, noise[:17_000]},
	}
	folderLayout = layout.Layout{StripeSize: 4 << 20}
	migrated     = layout.Layout{StripeSize: 12 << 10}
)

const (
	userID = 1001
	// The sparse file has noise[:100] here, after a hole.
	farOffset = 5 << 30
	device    = 0x105
	// onlyUser is an ACL that lets the owner and userID read.
	onlyUser = "\x02\x00\x00\x00" + "\x01\x00\x04\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\xe9\x03\x00\x00" +
		"\x04\x00\x00\x00\xff\xff\xff\xff" + "\x10\x00\x04\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
)

func writeContent(t *testing.T, c *client.Client) {
	ctx := t.Context()
	check(t, c.Mkdir(ctx, "/d", 0o755))
	for _, name := range slices.Sorted(maps.Keys(files)) {
		f := files[name]
		check(t, errors.Join(
			c.WriteFile(ctx, name, slices.Concat(f.data, []byte("cut off")), 0o644, client.WithLayout(f.layout)),
			c.Truncate(ctx, name, int64(len(f.data))),
			c.SetXattr(ctx, name, "user.name", []byte(name)),
			c.Chown(ctx, name, 7, 8),
			c.Chtimes(ctx, name, when, when)))
	}
	check(t, errors.Join(
		c.SetLayout(ctx, "/d", folderLayout),
		c.Link(ctx, "/d/striped", "/hard"),
		c.Symlink(ctx, "d/inline", "/soft"),
		c.Mknod(ctx, "/device", fs.ModeDevice|0o600, device),
		c.WriteFile(ctx, "/acl", noise[:100], 0o600),
		c.SetXattr(ctx, "/acl", wire.XattrAccessACL, []byte(onlyUser)),
		c.WriteFile(ctx, "/migrated", noise, 0o644)))
	_, err := c.Migrate(ctx, "/migrated", migrated)
	check(t, err)
	sparse, err := c.Create(ctx, "/sparse")
	check(t, err)
	_, err = sparse.WriteAt(noise[:100], farOffset)
	check(t, errors.Join(err, sparse.Close()))
}

func wantContent(t *testing.T, c *client.Client) {
	ctx := t.Context()
	for name, f := range files {
		wantFile(t, c, name, f.data)
		wantLayout(t, c, name, f.layout)
		xattr, err := c.GetXattr(ctx, name, "user.name")
		check(t, err)
		expect.Equal(t, "the xattr", string(xattr), name)
		if st := stat(t, c, name); st.Mtim.Nano() != when.UnixNano() || st.Mode != syscall.S_IFREG|0o644 || st.Uid != 7 || st.Gid != 8 {
			t.Errorf("%q is %+v", name, st)
		}
	}
	entries, err := c.ReadDir(ctx, "/d")
	check(t, err)
	expect.Equal(t, "entries", len(entries), len(files))
	wantLayout(t, c, "/d", folderLayout)
	wantFile(t, c, "/soft", files["/d/inline"].data)
	wantFile(t, c, "/acl", noise[:100])
	wantFile(t, c, "/migrated", noise)
	wantLayout(t, c, "/migrated", migrated)
	if hard := stat(t, c, "/hard"); hard.Ino != stat(t, c, "/d/striped").Ino || hard.Nlink != 2 {
		t.Errorf("the hard link is %+v", hard)
	}
	if st := stat(t, c, "/device"); st.Mode != syscall.S_IFBLK|0o600 || st.Rdev != device {
		t.Errorf("the device is %+v", st)
	}
	got, err := readAt(t, c, "/sparse", farOffset-100, 200)
	check(t, errors.Join(err, expect.SameBytes(got, slices.Concat(make([]byte, 100), noise[:100]))))
}

func wantFile(t *testing.T, c *client.Client, name string, want []byte) {
	t.Helper()
	got, err := c.ReadFile(t.Context(), name)
	check(t, err)
	if err := expect.SameBytes(got, want); err != nil {
		t.Errorf("%q: %v", name, err)
	}
}

// wantLayout looks only at the fields that want sets.
func wantLayout(t *testing.T, c *client.Client, name string, want layout.Layout) {
	t.Helper()
	got, err := c.Layout(t.Context(), name)
	check(t, err)
	expect.Equal(t, "the layout of "+name, got.String(), want.Over(got).String())
}

func stat(t *testing.T, c *client.Client, name string) *syscall.Stat_t {
	t.Helper()
	info, err := c.Stat(t.Context(), name)
	check(t, err)
	return info.Sys().(*syscall.Stat_t)
}

func readAt(t *testing.T, c *client.Client, name string, off int64, n int) ([]byte, error) {
	t.Helper()
	f, err := c.OpenFile(t.Context(), name, syscall.O_DIRECT, 0)
	check(t, err)
	defer f.Close()
	p := make([]byte, n)
	_, err = f.ReadAt(p, off)
	return p, err
}
