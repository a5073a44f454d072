package upgrade

import (
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
)

func TestACommandWithNoKeySaysWhatToUpgrade(t *testing.T) {
	testenv.Root(t)
	setpriv := testenv.Program(t, "setpriv")
	s := startRelease(t, 1, "")
	old, today := s.mount(s.old, "old"), s.mount(s.today, "today")
	for dir, says := range map[string]string{old.Dir: "upgrade pfsmount", today.Dir: "the metadata server does not know request 171; upgrade it"} {
		r := s.Try(setpriv, "--reuid=1001", "--regid=1001", "--clear-groups", s.today.program("pfs"), "du", dir)
		if r.Status != 1 || !strings.Contains(r.Stderr, says) {
			t.Errorf("pfs du in %s gave %+v, want a failure that says %q", dir, r, says)
		}
	}
	// With a key it works as it did.
	if got := s.pfs(s.today, "du", old.Dir); !strings.Contains(got, "1  "+old.Dir) {
		t.Errorf("pfs du gave %q", got)
	}
}
