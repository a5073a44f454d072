package formats

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/client/trash"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// This file has the trash in the pooled fixtures.

// longestKeep is the most that a trash allows, so the fixtures outlive their entries.
const longestKeep = 365 * day * time.Second

func openTrash(t *testing.T, c *cluster.Cluster) *trash.Trash {
	bin, err := trash.Open(c.Addr, trash.WithKeyFile(c.KeyFile))
	check(t, err)
	t.Cleanup(func() { check(t, bin.Close()) })
	return bin
}

func writeTrash(t *testing.T, c *cluster.Cluster, admin *client.Client) {
	ctx := t.Context()
	check(t, errors.Join(
		admin.MkdirAll(ctx, "/work/tree/sub", 0o755),
		openTrash(t, c).SetKeep(ctx, "/work", longestKeep),
		admin.WriteFile(ctx, "/work/tree/inline", noise[:100], 0o644),
		admin.WriteFile(ctx, "/work/tree/sub/big", noise[:10_000], 0o644)))
	c.PFS("rm", "-r", "pfs:/work/tree")
}

// trashMayHaveExpired goes by the time of the removal, which is the last change to its folder.
func trashMayHaveExpired(t *testing.T, admin *client.Client) bool {
	return time.Since(time.Unix(stat(t, admin, "/work").Mtim.Unix())) > longestKeep-time.Hour
}

func wantTrash(t *testing.T, c *cluster.Cluster, admin *client.Client) {
	ctx, bin := t.Context(), openTrash(t, c)
	_, err := admin.Stat(ctx, "/work/tree")
	expect.Error(t, "the removed tree", err, fs.ErrNotExist)
	entries, err := bin.List(ctx, "/")
	check(t, err)
	var names []string
	for _, e := range entries {
		names = append(names, e.Name)
		if kept := e.Expires.Sub(e.Removed); kept < longestKeep {
			t.Errorf("%s is kept for %v", e.Name, kept)
		}
	}
	slices.Sort(names)
	expect.Equal(t, "the trash", strings.Join(names, " "), "/work/tree /work/tree/inline /work/tree/sub /work/tree/sub/big")

	_, err = bin.Restore(ctx, "/work/tree", trash.RestoreOptions{})
	check(t, err)
	wantFile(t, admin, "/work/tree/inline", noise[:100])
	wantFile(t, admin, "/work/tree/sub/big", noise[:10_000])
	awaitSound(t, c, "fsck")
}
