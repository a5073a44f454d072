package formats

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

// This file has what the fixtures hold from format 2 on.

var guarded = layout.Layout{StripeSize: 8192, Copies: 2, MinCopies: 2}

// hasFormat2 reports whether the fixture of a subtest of forEach is later than the first.
func hasFormat2(t *testing.T) bool { return filepath.Base(t.Name()) != "format1.tar.gz" }

func writeMinimum(t *testing.T, c *client.Client) {
	ctx := t.Context()
	check(t, errors.Join(c.Mkdir(ctx, "/guarded", 0o755), c.SetLayout(ctx, "/guarded", guarded), c.WriteFile(ctx, "/guarded/f", noise, 0o644)))
}

func wantMinimum(t *testing.T, c *client.Client) {
	wantLayout(t, c, "/guarded", guarded)
	wantLayout(t, c, "/guarded/f", guarded)
	wantFile(t, c, "/guarded/f", noise)
}

var scratch = layout.Layout{StripeSize: 8192, Durable: layout.DurableAtFsync}

// writeScratch makes most of its inodes by intents, and so with numbers from a loan.
func writeScratch(t *testing.T, c *client.Client) {
	ctx := t.Context()
	check(t, errors.Join(c.Mkdir(ctx, "/scratch", 0o755), c.SetLayout(ctx, "/scratch", scratch),
		c.WriteFile(ctx, "/scratch/new", noise[:100], 0o644), c.Mkdir(ctx, "/scratch/sub", 0o755),
		c.WriteFile(ctx, "/scratch/sub/f", noise, 0o644), c.Rename(ctx, "/scratch/new", "/scratch/small")))
}

func wantScratch(t *testing.T, c *client.Client) {
	wantFile(t, c, "/scratch/small", noise[:100])
	wantFile(t, c, "/scratch/sub/f", noise)
	for _, name := range []string{"/scratch", "/scratch/small", "/scratch/sub", "/scratch/sub/f"} {
		l, err := c.Layout(t.Context(), name)
		check(t, err)
		expect.Equal(t, "the durability of "+name, l.Durable, layout.DurableAtFsync)
	}
}

func glob(t *testing.T, pattern string) []string {
	names, err := filepath.Glob(pattern)
	check(t, err)
	return names
}

// loseLastWrite loses the only server that has a file's last write. That leaves a
// removed server, a damage record, and the older bytes in a quarantine.
func loseLastWrite(t *testing.T, c *cluster.Cluster) {
	lost := c.AddIO()
	lost.Start()
	admin := c.Dial()
	f, err := admin.Create(t.Context(), "/missed", client.WithLayout(layout.Layout{Servers: []layout.ServerID{3}, Copies: 2, InlineSize: layout.NoInline}))
	check(t, err)
	_, err = f.Write(noise)
	check(t, errors.Join(err, f.Sync()))
	other := c.IO[0]
	if len(glob(t, other.Dir+"/objects/*/*.0")) == 0 {
		other = c.IO[1]
	}
	other.Stop()
	_, err = f.WriteAt([]byte("newer"), 0)
	check(t, errors.Join(err, f.Sync(), f.Close(), admin.Close()))
	lost.Kill()
	c.IO = c.IO[:2]
	other.Start()
	cluster.Await(t, "the server to be given up", func() bool {
		c.Try(c.Command("pfs", "remove", "--lost", "3")...) // it is refused until the server counts as down
		return strings.Contains(c.Try(c.Command("pfs", "quarantine", "list")...).Stdout, "/missed")
	})
	cluster.Await(t, "the group to heal", func() bool { return strings.Contains(c.Status("--json"), `"degraded": 0`) })
	awaitDamaged(t, c, "/missed")
}

func awaitDamaged(t *testing.T, c *cluster.Cluster, name string) {
	cluster.Await(t, name+" to be listed as damaged", func() bool { return strings.Contains(c.Try(c.Command("pfs", "damaged")...).Stdout, name) })
}

// writeAfterCrash makes a file whose object has a tag in its name. It keeps the metadata
// of before as "older", which the I/O servers' histories will show to be behind.
func writeAfterCrash(t *testing.T, c *cluster.Cluster) {
	c.Meta.Kill()
	c.Run("cp", "-a", c.Meta.Dir, "older")
	c.Meta.Start()
	admin := c.Dial()
	check(t, admin.WriteFile(t.Context(), "/tagged", noise, 0o644, on(1)))
	tagged := fmt.Sprintf("%s/objects/*/[89a-f]???????%08x.0", c.IO[0].Dir, stat(t, admin, "/tagged").Ino)
	expect.Equal(t, "objects with a tag", len(glob(t, tagged)), 1)
	check(t, admin.Close())
}

// awaitLog waits until the first I/O server's log of the metadata, if it keeps one, has
// the last change of makeHistory.
func awaitLog(t *testing.T, c *cluster.Cluster) {
	if len(glob(t, c.IO[0].Dir+"/backups/log-*")) > 0 {
		cluster.Await(t, "the log to catch up", func() bool {
			names := c.PFS("backup", "--list", c.IO[0].Dir)
			return strings.Contains(names, "/cut") && !strings.Contains(names, "/gone")
		})
	}
}

// wantRepairs checks what loseLastWrite and writeAfterCrash have left, and removes the damaged file.
func wantRepairs(t *testing.T, c *cluster.Cluster, admin *client.Client) {
	wantMinimum(t, admin)
	wantFile(t, admin, "/tagged", noise)
	awaitDamaged(t, c, "/missed") // before a read could report it anew
	_, err := readAt(t, admin, "/missed", 0, 1)
	expect.Error(t, "a file that missed a write", err, syscall.EIO)
	c.PFS("recover", "pfs:/missed", "recovered")
	expect.File(t, c.Path("recovered"), noise)
	check(t, admin.Remove(t.Context(), "/missed"))
}

// wantGuardedGroups stops a server, which must leave some groups below their minimum.
func wantGuardedGroups(t *testing.T, c *cluster.Cluster) {
	c.IO[1].Stop()
	cluster.Await(t, "writes to be refused", func() bool { return strings.Contains(c.Status(), "Unwritable") })
}

func TestLogsRestore(t *testing.T) {
	forEach(t, "pebble", func(t *testing.T, c *cluster.Cluster) {
		if !hasFormat2(t) {
			t.Skip("the first release kept no log")
		}
		if names := c.PFS("backup", "--list", "--no-log", c.IO[0].Dir); strings.Contains(names, "/tagged") {
			t.Fatalf("the backup needs no log: %s", names)
		}
		check(t, os.RemoveAll(c.Meta.Dir))
		start(c, "--restore", filepath.Join(c.IO[0].Dir, "backups"))
		wantHistory(t, c, "--repair")
	})
}

func TestHistoriesShowOlderMetadata(t *testing.T) {
	forEach(t, "pebble", func(t *testing.T, c *cluster.Cluster) {
		if !hasFormat2(t) {
			t.Skip("the first release kept no history")
		}
		check(t, errors.Join(os.RemoveAll(c.Meta.Dir), os.Rename(c.Path("older"), c.Meta.Dir)))
		c.Meta.Start()
		c.IO[0].Launch()
		c.Meta.AwaitOutput("has an older namespace than I/O server 1")
	})
}
