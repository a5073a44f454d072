package linux

import (
	"os"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
)

// closeFolder fills a folder through two mounts until they share it, and then closes it through one.
const closeFolder = `
import itertools, os, sys, time
numbers = itertools.count()
def create(folder): return open(f"{folder}/{next(numbers)}", "x")
for closer, other in itertools.permutations(sys.argv[1:]):
    began = time.monotonic()
    while time.monotonic() - began < 0.3:
        create(closer).close(), create(other).close()
    with create(other) as early:
        os.chmod(closer, 0o555)
        for folder in other, closer:
            try: create(folder)
            except PermissionError: continue
            sys.exit(f"{folder} took a file after the chmod through {closer}")
        early.write("kept")
        early.flush()
        os.fsync(early.fileno())
    assert open(f"{closer}/{os.path.basename(early.name)}").read() == "kept"
    os.chmod(closer, 0o755)
`

// The mounts check permissions from their caches there, and answer creates by themselves.
func TestClosingASharedFolderRefusesOnlyLaterFiles(t *testing.T) {
	python := testenv.Program(t, "/usr/bin/python3")
	c, a, b := startTwo(t)
	for _, durable := range []string{"close", "fsync"} {
		command := asUser(t, user, python, "-c", closeFolder, a.Path(durable), b.Path(durable))
		check(t, os.Mkdir(a.Path(durable), 0o755))
		check(t, os.Chown(a.Path(durable), user, user))
		c.PFS("layout", "set", "--durable", durable, a.Path(durable))
		c.Run(command...)
	}
}
