package upgrade

import (
	"encoding/json"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

// awaitGroupUsage waits until the group has been counted, and then checks its usage.
func (s *site) awaitGroupUsage(gid, bytes, files int) {
	s.t.Helper()
	var report struct {
		Quotas []struct {
			Bytes    int `json:"used_bytes"`
			Files    int `json:"used_files"`
			Counting bool
		}
	}
	cluster.Await(s.t, "the count of groups", func() bool {
		report.Quotas = nil
		check(s.t, json.Unmarshal([]byte(s.pfs(s.today, "quota", "get", "--json", "--group", fmt.Sprint(gid))), &report))
		return !report.Quotas[0].Counting
	})
	expect.Equal(s.t, "the group's usage", fmt.Sprint(report.Quotas[0].Bytes, report.Quotas[0].Files), fmt.Sprint(bytes, files))
}

func TestNewKindsOfQuotaMeetTheRelease(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	const user, team, mib = 1001, 500, 1 << 20
	s := startRelease(t, 1, "")
	old := s.mount(s.old, "old")
	give := func(name string, size int) {
		cluster.Put(t, old.Path(name), gen.Bytes(1, size))
		check(t, os.Chown(old.Path(name), -1, team))
	}
	restart := func(b build, servers ...*cluster.Server) {
		for _, server := range servers {
			b.run(server)
			server.Restart()
		}
	}
	wantRefusals := func() {
		s.refused("pfs upgrade --finish", "quota", "set", "-g", "500", "-B", "1M")
		s.refused("pfs upgrade --finish", "quota", "set", "-U", "-B", "1M")
		s.refused("pfs upgrade --finish", "quota", "set", "-b", "1M", "pfs:/")
		s.pfs(s.today, "quota", "set", "-u", "7", "-B", "1M")
		s.pfs(s.today, "quota", "clear", "-u", "7")
		s.refused("pfs upgrade --finish", "quota", "set", "-u", "8", "--bytes", "exempt")
		s.pfs(s.today, "quota", "set", "-u", "8", "--bytes", "none")
		expect.Equal(t, "today's list", s.pfs(s.today, "quota", "list"), s.pfs(s.old, "quota", "list"))
	}
	give("first", 1000)
	wantRefusals()
	s.refused("pfs upgrade --finish", "quota", "get", "-g", "500")
	restart(s.today, s.Meta)
	wantRefusals()
	s.awaitGroupUsage(team, 1000, 1)

	// What the release does in between is counted too.
	restart(s.old, s.Meta)
	give("second", 200)
	restart(s.today, s.Meta, s.IO[0])
	s.await(s.today, "upgrade", "--finish")
	s.awaitGroupUsage(team, 1200, 2)

	s.pfs(s.today, "quota", "set", "-g", "500", "-B", "2M")
	s.pfs(s.today, "quota", "set", "-U", "-i", "1", "--inode-grace", "1s")
	f := cluster.Open(t, old.Path("large"), os.O_RDWR|os.O_CREATE)
	_, err := f.Write(gen.Bytes(2, 3*mib))
	check(t, err)
	expect.Error(t, "a chgrp of an open file", f.Chown(-1, team), syscall.EDQUOT)
	check(t, f.Close())
	f = cluster.Open(t, old.Path("first"), os.O_RDWR)
	_, err = f.Write(gen.Bytes(2, 3*mib))
	expect.Error(t, "a write past the group's limit", err, syscall.EDQUOT)
	check(t, f.Close())

	// With a user key, the release must pass on the part of a capability that it does not know.
	check(t, os.Chmod(old.Dir, 0o777))
	s.pfs(s.today, "key", "issue", "--user", "1002", "--groups", "1002", "user.key")
	s.pfs(s.today, "quota", "set", "-u", "1002", "-B", "5M")
	s.pfs(s.old, "cp", "--key", "user.key", old.Path("large"), "pfs:/copy")
	expect.File(t, old.Path("copy"), gen.Bytes(2, 3*mib))
	expect.Text(t, s.try(s.old, "cp", "--key", "user.key", old.Path("large"), "pfs:/again").Stderr, "quota exceeded")

	check(t, os.Chown(old.Path("first"), user, -1))
	check(t, os.Chown(old.Path("second"), user, -1))
	cluster.Await(t, "the grace time to run out", func() bool {
		check(t, os.Chown(old.Path("large"), 0, -1))
		return os.Chown(old.Path("large"), user, -1) != nil
	})
	expect.Error(t, "a file past the default's soft limit", os.Chown(old.Path("large"), user, -1), syscall.EDQUOT)
	s.pfs(s.today, "fsck")
}
