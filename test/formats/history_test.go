package formats

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

func on(server layout.ServerID) client.OpenOption {
	return client.WithLayout(layout.Layout{Servers: []layout.ServerID{server}})
}

// makeHistory leaves the records that only an admin, damage or a crash does. The
// cluster is stopped when it returns.
func makeHistory(t *testing.T, c *cluster.Cluster) {
	replaceInRack(t, c)
	loseLastWrite(t, c)
	ctx, admin := t.Context(), c.Dial()
	writeContent(t, admin)
	writeMinimum(t, admin)
	writeScratch(t, admin)
	writeAttributes(t, admin)
	writeReservation(t, c, admin)
	writeQuotas(t, c, admin)
	for _, key := range []string{"user.key", "revoked.key"} {
		c.PFS("key", "issue", "--user", fmt.Sprint(userID), "--groups", fmt.Sprint(userID), "--expires", "36500d", key)
	}
	c.PFS("key", "revoke", "revoked.key")
	c.PFS("key", "rotate", c.KeyFile)
	check(t, errors.Join(admin.Mkdir(ctx, "/limited", 0o755), admin.Mkdir(ctx, "/limited/full", 0o755)))
	c.PFS("quota", "set", "--files", "2", "pfs:/limited")
	loseFirstBlock(t, c, admin)
	check(t, errors.Join(admin.WriteFile(ctx, "/cut", noise, 0o644, on(2)), admin.WriteFile(ctx, "/gone", noise, 0o644, on(2)), admin.Close()))
	writeAfterCrash(t, c)
	c.Meta.Restart() // which turns Pebble's log into a table

	// The session stays, with its replies and a file without a name. So do the
	// pending operations of the server that is down, and the grants of a user who is writing.
	last := c.Dial(client.WithTimeout(5 * time.Second))
	_, err := last.Create(ctx, "/nameless")
	check(t, errors.Join(err, last.Remove(ctx, "/nameless")))
	metered := openMetered(t, c)
	c.IO[1].Stop()
	_, err = metered.Write(noise[:100])
	check(t, errors.Join(err, metered.Sync()))
	check(t, errors.Join(last.Truncate(ctx, "/cut", 100), last.Truncate(ctx, "/cut", int64(len(noise))), last.Remove(ctx, "/gone")))
	c.PFS("backup", "backup")
	awaitLog(t, c)
	// A kill leaves a log to replay. To an I/O server on another machine it would
	// look like a power cut.
	c.Meta.Kill()
	c.IO[0].Stop()
}

// loseFirstBlock writes to part of a damaged block, which makes the rest of it lost.
func loseFirstBlock(t *testing.T, c *cluster.Cluster, admin *client.Client) {
	check(t, admin.WriteFile(t.Context(), "/lost", noise, 0o644, on(1)))
	objects, err := filepath.Glob(fmt.Sprintf("%s/objects/*/%x.0", c.IO[0].Dir, stat(t, admin, "/lost").Ino))
	check(t, err)
	expect.Equal(t, "objects", len(objects), 1)
	_, err = cluster.Open(t, objects[0], os.O_WRONLY).WriteString("damage")
	check(t, err)
	f, err := admin.OpenFile(t.Context(), "/lost", os.O_WRONLY, 0)
	check(t, err)
	_, err = f.Write(noise[:1])
	check(t, errors.Join(err, f.Sync(), f.Close()))
	_, err = os.Stat(objects[0] + ".lost")
	check(t, err)
}

func wantHistory(t *testing.T, c *cluster.Cluster, fsckFlags ...string) {
	ctx, admin, user := t.Context(), c.Dial(), c.Dial(client.WithKeyFile(c.Path("user.key")))
	if hasFormat2(t) {
		wantRepairs(t, c, admin)
		wantScratch(t, admin)
		wantAttributes(t, admin)
		wantReservation(t, c, admin)
		wantQuotas(t, c, admin)
		wantDomains(t, c)
	}
	wantContent(t, user)
	wantFile(t, user, "/cut", slices.Concat(noise[:100], make([]byte, len(noise)-100)))
	_, err := client.Dial(ctx, c.Addr, client.WithKeyFile(c.Path("revoked.key")))
	expect.Text(t, fmt.Sprint(err), "has been revoked")
	expect.Error(t, "a name past the quota", admin.Mkdir(ctx, "/limited/more", 0o755), syscall.EDQUOT)

	_, err = readAt(t, user, "/lost", 1, 1)
	expect.Error(t, "a lost byte", err, syscall.EIO)
	got, err := readAt(t, user, "/lost", 4096, 4096)
	check(t, errors.Join(err, expect.SameBytes(got, noise[4096:8192]), admin.Remove(ctx, "/lost")))

	awaitSound(t, c, append([]string{"fsck"}, fsckFlags...)...)
	awaitSound(t, c, "scrub")
	if hasFormat2(t) {
		check(t, errors.Join(admin.Close(), user.Close()))
		wantGuardedGroups(t, c)
	}
}

// awaitSound waits for the server that was down to catch up, and for no damage to be found.
func awaitSound(t *testing.T, c *cluster.Cluster, command ...string) {
	cluster.Await(t, "pfs "+command[0]+" to pass", func() bool {
		r := c.Try(c.Command(append([]string{"pfs"}, command...)...)...)
		t.Log(r.Stdout, r.Stderr)
		return r.Status == 0
	})
}
