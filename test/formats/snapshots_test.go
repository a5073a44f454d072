package formats

import (
	"errors"
	"slices"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// This file has the snapshots in the pooled fixtures.

// patched returns a copy of data with text at an offset.
func patched(data []byte, off int, text string) []byte {
	data = slices.Clone(data)
	copy(data[off:], text)
	return data
}

var (
	overwrittenOnce  = patched(noise[:20_000], 4090, "across two blocks")
	overwrittenTwice = patched(patched(overwrittenOnce, 4100, "again"), 17_000, "elsewhere")
)

// versions has /home as each snapshot holds it, and as it is now.
var versions = []struct {
	folder string
	files  map[string][]byte
	xattr  string
}{
	{"/home/.snapshots/first", map[string][]byte{"big": noise[:20_000], "cut": noise[:15_000], "inline": noise[:100], "before": noise[:50]}, "first"},
	{"/home/.snapshots/second", map[string][]byte{"big": overwrittenOnce, "cut": noise[:5001], "inline": patched(noise[:100], 10, "changed"), "after": noise[:50]}, "second"},
	{"/home", map[string][]byte{"big": overwrittenTwice, "inline": noise[:30], "after": noise[:50]}, "now"},
}

func writeSnapshots(t *testing.T, c *cluster.Cluster, admin *client.Client) {
	ctx := t.Context()
	check(t, admin.Mkdir(ctx, "/home", 0o755))
	c.PFS("trash", "set", "--keep", "off", "pfs:/home") // so that only the snapshots keep what is removed
	for name, data := range versions[0].files {
		check(t, admin.WriteFile(ctx, "/home/"+name, data, 0o644))
	}
	check(t, admin.SetXattr(ctx, "/home/big", "user.version", []byte("first")))
	c.PFS("snapshot", "create", "pfs:/home", "first")

	writeAt(t, admin, "/home/big", 4090, []byte("across two blocks"))
	writeAt(t, admin, "/home/inline", 10, []byte("changed"))
	check(t, errors.Join(admin.Truncate(ctx, "/home/cut", 5001), admin.Rename(ctx, "/home/before", "/home/after"),
		admin.SetXattr(ctx, "/home/big", "user.version", []byte("second"))))
	c.PFS("snapshot", "create", "pfs:/home", "second")

	writeAt(t, admin, "/home/big", 4100, []byte("again"))
	writeAt(t, admin, "/home/big", 17_000, []byte("elsewhere"))
	check(t, errors.Join(admin.Remove(ctx, "/home/cut"), admin.WriteFile(ctx, "/home/inline", noise[:30], 0o644),
		admin.SetXattr(ctx, "/home/big", "user.version", []byte("now"))))
}

func wantSnapshots(t *testing.T, c *cluster.Cluster, admin *client.Client) {
	for _, v := range versions {
		entries, err := admin.ReadDir(t.Context(), v.folder)
		check(t, err)
		expect.Equal(t, "the entries of "+v.folder, len(entries), len(v.files))
		for name, data := range v.files {
			wantFile(t, admin, v.folder+"/"+name, data)
		}
		xattr, err := admin.GetXattr(t.Context(), v.folder+"/big", "user.version")
		check(t, err)
		expect.Equal(t, "the xattr in "+v.folder, string(xattr), v.xattr)
	}
	expect.Text(t, c.PFS("snapshot", "diff", "pfs:/home", "first", "second"), "+ after\n", "- before\n", "M big\n", "M cut\n", "M inline\n")
}
