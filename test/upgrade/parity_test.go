package upgrade

import (
	"regexp"
	"testing"

	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestParityMeetsTheRelease(t *testing.T) {
	t.Parallel()
	s := startRelease(t, 3, "")
	old := s.mount(s.old, "old")
	data := gen.Bytes(1, 3<<20+5)
	cluster.Put(t, s.Path("source"), data)
	s.Run("cp", "source", old.Path("f"))
	convert := []string{"migrate", "--parity", "2+1", "pfs:/f"}
	s.refused("pfs upgrade --finish", convert...)
	for _, server := range append(s.metas, s.IO...) {
		s.today.run(server)
		server.Restart()
	}
	s.refused("pfs upgrade --finish", convert...)
	s.await(s.today, "upgrade", "--finish")
	wantLayout := func(pattern string) {
		t.Helper()
		if text := s.pfs(s.today, "layout", "get", "pfs:/f"); !regexp.MustCompile(pattern).MatchString(text) {
			t.Fatalf("the layout does not match %q:\n%s", pattern, text)
		}
	}

	s.pfs(s.today, convert...)
	s.Run("cmp", "source", old.Path("f"))
	s.Run("chmod", "600", old.Path("f"))
	wantLayout(`parity +2\+1`)

	s.Run("sh", "-c", `echo more | tee -a source "$0"`, old.Path("f"))
	s.Run("cmp", "source", old.Path("f"))
	wantLayout(`copies +2`)

	// What it makes in the file's place is as safe as the file was.
	for _, replace := range [][]string{{"migrate", "--stripe-size", "64K", "pfs:/f"}, {"cp", "source", "pfs:/f"}} {
		s.pfs(s.today, convert...)
		s.pfs(s.old, replace...)
		s.Run("cmp", "source", old.Path("f"))
		wantLayout(`copies +2`)
	}
	s.pfs(s.today, "fsck")
}
