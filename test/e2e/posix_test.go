package e2e

import (
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/hanwen/go-fuse/v2/posixtest"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/test/internal/cluster"
)

// inapplicable has the cases that go-fuse also leaves out when it runs the suite
// on a plain folder.
var inapplicable = map[string]string{
	"FcntlFlockLocksFile": "it wants two fcntl locks of one process to conflict, and POSIX says that they don't",
	"OpenSymlinkRace":     "it is about daemons that open local paths for their callers, which pfs never does",
}

// Not parallel: the suite counts the open files of this process.
func TestPosixSuite(t *testing.T) {
	testenv.FUSE(t)
	// On pfs an open moves the access time a moment later, and FstatDeleted compares that from before and after one.
	m := cluster.Start(t, cluster.Config{Servers: 4}).Mount("-o", "noatime")
	for _, name := range slices.Sorted(maps.Keys(posixtest.All)) {
		t.Run(name, func(t *testing.T) {
			if why, ok := inapplicable[name]; ok {
				t.Skip(why)
			}
			defer func() {
				if t.Skipped() {
					t.Error("the case found a feature missing")
				}
			}()
			check(t, os.Mkdir(m.Path(name), 0o755))
			posixtest.All[name](t, m.Path(name))
		})
	}
}
