package formats

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/test/internal/cluster"
)

// This file writes and opens the fixtures of the kind "pooled". They hold nothing that becomes due as
// the date moves on, except for the trash: no schedule, no grace time, and no file that a rule has yet to move.

// newPooled has server 1 in the default pool, and servers 2 to 4 in hdd.
func newPooled(t *testing.T) *cluster.Cluster {
	c := cluster.New(t, cluster.Config{SessionTimeout: config.SessionTimeout})
	c.AddIO("--failure-host", "fast")
	for _, host := range []string{"slow1", "slow2", "slow3"} {
		c.AddIO("--failure-host", host, "--pool", string(hdd))
	}
	return c
}

func TestWritePooledFixture(t *testing.T) {
	if *write == "" {
		t.Skip("this makes a fixture, when asked to with -write")
	}
	archive, err := filepath.Abs(filepath.Join("testdata", "pooled", *write+".tar.gz"))
	check(t, err)
	_, err = os.Stat(archive)
	if !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("a fixture is never replaced, and %s may exist: %v", archive, err)
	}

	c := newPooled(t)
	c.Meta.Start()
	for _, s := range c.IO {
		s.Start() // one by one, which fixes their ids
	}
	admin := c.Dial()
	writeParity(t, admin)
	writeTier(t, c, admin)
	// Otherwise timing would decide whether the fixture has them.
	cluster.Await(t, "the old copies to be deleted", func() bool { return len(glob(t, c.IO[0].Dir+"/objects/*/*.0")) == 0 })
	writePools(t, c, admin)
	writeSnapshots(t, c, admin)
	writeTrash(t, c, admin)
	check(t, admin.Close())
	awaitSound(t, c, "fsck")
	c.PFS("backup", "backup")
	c.Meta.Stop()
	for _, s := range c.IO {
		s.Stop()
	}
	check(t, os.MkdirAll(filepath.Dir(archive), 0o755))
	c.Run("tar", "--sparse", "--owner=0", "--group=0", "--numeric-owner", "--exclude=ballast", "-czf", archive,
		"cluster.key", "backup", "meta", "io1", "io2", "io3", "io4")
}

func wantPooled(t *testing.T, c *cluster.Cluster, admin *client.Client) {
	wantPools(t, c, admin)
	wantParity(t, admin)
	wantTier(t, c, admin)
	wantSnapshots(t, c, admin)
	awaitSound(t, c, "fsck")
	awaitSound(t, c, "scrub")
}

func TestPooledFoldersOpen(t *testing.T) {
	forEachOn(t, "pooled", newPooled, func(t *testing.T, c *cluster.Cluster) {
		start(c)
		admin := c.Dial()
		wantPooled(t, c, admin)
		if !trashMayHaveExpired(t, admin) {
			wantTrash(t, c, admin)
		}
		wantParityToStandIn(t, c)
	})
}

func TestPooledBackupsRestore(t *testing.T) {
	forEachOn(t, "pooled", newPooled, func(t *testing.T, c *cluster.Cluster) {
		check(t, os.RemoveAll(c.Meta.Dir))
		start(c, "--restore", "backup")
		admin := c.Dial()
		wantPooled(t, c, admin)
		wantTrash(t, c, admin) // at any date, since a restore gives each entry its whole time again
		wantParityToStandIn(t, c)
	})
}
