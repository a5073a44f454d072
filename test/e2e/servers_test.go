package e2e

import (
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestServersStartInAnyOrder(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, cluster.Config{Servers: 3})
	for _, s := range c.IO {
		s.Launch()
		s.AwaitOutput("waiting for the metadata server")
	}
	c.Meta.Start()
	for _, s := range c.IO {
		s.AwaitReady()
	}
	m := c.Mount()
	put(t, m.Path("f"), noise(4*mib))
	before := servers(t, c)
	expect.Equal(t, "servers", len(before), 3)

	m.Stop()
	c.Meta.Stop()
	for _, s := range c.IO {
		s.Stop()
		expect.Text(t, s.Output(), "\tINFO\tstopped")
	}
	c.IO[2].Launch()
	c.Meta.Start()
	c.IO[1].Start()
	c.IO[0].Start()
	c.IO[2].AwaitReady()
	if after := servers(t, c); !slices.Equal(after, before) {
		t.Errorf("the servers were %v, and now are %v", before, after)
	}
	m.Start()
	expect.File(t, m.Path("f"), noise(4*mib))
}

func TestServerJoinsARunningCluster(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{Servers: 1})
	m := c.Mount()
	put(t, m.Path("before"), noise(4*mib))
	late := c.AddIO()
	late.Start()
	put(t, m.Path("after"), noise(6*mib))
	if got := late.DiskUsed(); got < 3*mib {
		t.Errorf("the new server holds %d bytes, want half of the new file", got)
	}
	expect.File(t, m.Path("before"), noise(4*mib))
	expect.File(t, m.Path("after"), noise(6*mib))
}

func TestServersKeepTheirIdentityAtNewAddresses(t *testing.T) {
	c, a, b := startTwo(t)
	put(t, a.Path("first"), noise(4*mib))
	put(t, a.Path("second"), noise(5*mib))
	expect.File(t, b.Path("first"), noise(4*mib))

	// One takes the address that the other has left, so b's map leads to the wrong server.
	moves := []string{c.FreeAddr(), c.IO[0].Addr}
	for i, addr := range moves {
		c.IO[i].Args = append(c.IO[i].Args, "--listen", addr)
		c.IO[i].Restart()
	}
	list := servers(t, c)
	expect.Equal(t, "servers", len(list), 4)
	for i, addr := range moves {
		expect.Equal(t, "status", list[i], serverStatus{i + 1, addr, "up"})
	}
	expect.File(t, b.Path("second"), noise(5*mib))
}

func TestDeletedFilesGiveTheirSpaceBack(t *testing.T) {
	c := start(t)
	c.PFS("trash", "set", "--keep", "off", "pfs:/")
	m := c.Mount()
	for _, name := range []string{"removed", "replaced", "truncated"} {
		put(t, m.Path(name), noise(8*mib))
	}
	for _, s := range c.IO {
		if got := s.DiskUsed(); got < 6*mib {
			t.Fatalf("%s holds %d bytes, want a quarter of the files", s.Dir, got)
		}
	}
	late := c.IO[0]
	late.Kill()
	check(t, os.Remove(m.Path("removed")))
	check(t, os.Truncate(m.Path("truncated"), 0))
	check(t, os.Rename(m.Path("truncated"), m.Path("replaced")))
	for _, s := range c.IO[1:] {
		cluster.Await(t, "space on "+s.Dir, func() bool { return s.DiskUsed() < mib })
	}

	// What the absent server has to do is on disk, not in memory.
	m.Stop()
	c.Meta.Kill()
	c.Meta.Start()
	late.Start()
	cluster.Await(t, "space on the server that was down", func() bool { return late.DiskUsed() < mib })
}

func TestEmptyFolderReplacesAServerOnlyWhenTold(t *testing.T) {
	c := start(t)
	m := c.Mount()
	put(t, m.Path("old"), noise(8*mib))
	m.Stop()
	s := c.IO[1]
	s.Stop()
	expect.Equal(t, "state", servers(t, c)[1].State, "down")
	check(t, os.Rename(s.Dir, c.Path("lost disk")))
	check(t, os.Mkdir(s.Dir, 0o700))

	wantRefusal(t, c.Try(s.Args...), "empty", "mount its disk", "--replace 2")
	wantRefusal(t, c.Try(append(s.Args, "--replace", "9")...), "no I/O server 9", "pfs status")
	wantRefusal(t, c.Try(append(s.Args, "--replace", "1")...), "server 1", "stop it")
	entries, err := os.ReadDir(s.Dir)
	check(t, err)
	expect.Equal(t, "entries in the refused folder", len(entries), 0)

	s.Args = append(s.Args, "--replace", "2")
	s.Start()
	list := servers(t, c)
	expect.Equal(t, "servers", len(list), 4)
	expect.Equal(t, "status", list[1], serverStatus{2, s.Addr, "up"})
	m.Start()
	_, err = os.ReadFile(m.Path("old"))
	expect.Error(t, "reading a file that has lost a quarter", err, syscall.EIO)
	put(t, m.Path("new"), noise(8*mib))
	expect.File(t, m.Path("new"), noise(8*mib))

	wantRefusal(t, c.Try(c.Command("pfsd", "io", "--dir", "lost disk", "--listen", c.FreeAddr())...), "has been replaced", "empty folder")
}

func TestStatusDoesNotWaitForClientsAfterARestart(t *testing.T) {
	t.Parallel()
	// The server waits this long for the dead mount, which is longer than a test may take.
	c := cluster.Start(t, cluster.Config{Servers: 1, SessionTimeout: time.Hour})
	m := c.Mount()
	put(t, m.Path("f"), noise(100))
	m.Kill()
	c.Meta.Kill()
	c.Meta.Start()
	expect.Equal(t, "servers", len(servers(t, c)), 1)
	cluster.Await(t, "the I/O server to show as up", func() bool { return servers(t, c)[0].State == "up" })
}

func diskSize(t *testing.T, path string) (size, available int64) {
	t.Helper()
	var st unix.Statfs_t
	check(t, unix.Statfs(path, &st))
	return int64(st.Blocks) * st.Frsize, int64(st.Bavail) * st.Frsize
}

func TestDfCountsASharedDiskOnce(t *testing.T) {
	c := start(t)
	want, _ := diskSize(t, c.Dir)
	got, available := diskSize(t, c.Mount().Dir)
	expect.Equal(t, "size", got, want&^(4*kib-1))
	if available <= 0 || available > got {
		t.Errorf("%d of %d bytes are available", available, got)
	}
}

func TestDfAddsDisksAndFollowsTheirUse(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	c := cluster.New(t, cluster.Config{})
	c.Meta.Start()
	for _, disk := range []string{"disk1", "disk2"} {
		check(t, os.Mkdir(c.Path(disk), 0o755))
		check(t, unix.Mount("none", c.Path(disk), "tmpfs", 0, "size=1g"))
		c.AddIO("--dir", c.Path(disk, "a")).Start()
		c.AddIO("--dir", c.Path(disk, "b")).Start()
	}
	m := c.Mount()
	size, before := diskSize(t, m.Dir)
	expect.Equal(t, "size", size, 2048*mib)
	put(t, m.Path("f"), noise(16*mib))
	cluster.Await(t, "df to show 16 MiB less", func() bool {
		_, after := diskSize(t, m.Dir)
		return before-after >= 16*mib && before-after < 18*mib
	})
}
