package failover

import (
	"strconv"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/pgtest"
	"github.com/pfs/pfs/test/internal/cluster"
)

func testRestoreOfALog(t *testing.T, pair *pgtest.Pair) {
	s := newSite(t, pair.URL(pair.NewDatabase()), quick)
	embedded := s.newMeta("pebble", s.metas[0].Addr)
	embedded.Start()
	s.IO[0].Start()
	s.IO[1].Start()
	client := s.Dial()
	for _, name := range []string{"/in-the-backup", "/in-the-log"} {
		check(t, client.WriteFile(t.Context(), name, []byte(name), 0o644))
		cluster.Await(t, "a keeper to have the file's content", func() bool {
			return strings.Contains(s.Try("pfs", "backup", "--list", s.IO[0].Dir, name).Stdout, " "+strconv.Itoa(len(name))+"  ")
		})
	}
	embedded.Kill()

	s.metas[0].Args = append(s.metas[0].Args, "--restore", s.IO[0].Dir)
	s.metas[0].Start()
	s.metas[0].AwaitOutput("the restore is complete")
	data, err := s.Dial().ReadFile(t.Context(), "/in-the-log")
	check(t, err)
	expect.Equal(t, "the file", string(data), "/in-the-log")
}
