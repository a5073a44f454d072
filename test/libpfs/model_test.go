package libpfs

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/testenv/release"
	"github.com/pfs/pfs/test/internal/cluster"
)

var (
	steps = flag.Int("steps", 40, "the number of random patterns for each file")
	huge  = flag.Bool("huge", false, "move over 2 GiB through a mount and the local disk, in one call each way")
)

// model compares libpfs with a loop on a new file, and returns how many calls went as lists.
func (r rig) model(file, other string) int {
	r.t.Helper()
	reference := filepath.Join(r.t.TempDir(), "reference")
	listed, err := strconv.Atoi(strings.TrimSpace(r.check("model", file, other, reference, fmt.Sprint(gen.Seed(r.t)), fmt.Sprint(*steps))))
	expect.NoError(r.t, err)
	return listed
}

func TestListsMatchALoop(t *testing.T) {
	for name, c := range map[string]struct{ mount, layout []string }{
		"default":     {nil, []string{"--stripe-size", "1M"}},
		"copies":      {[]string{"--memory", "16M"}, []string{"--stripe-size", "8K", "--copies", "2", "--durable", "fsync"}},
		"cached file": {[]string{"-o", "shared_mmap=cached"}, []string{"--strips", "0:32K,1:64K,0:4K"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, c.mount...)
			r.PFS(append([]string{"layout", "set", r.a.Dir}, c.layout...)...)
			if listed := r.model(r.a.Path("f"), r.b.Path("f")); listed < *steps/8 {
				t.Errorf("only %d of %d calls went as lists", listed, *steps)
			}
		})
	}
}

func TestOtherFilesystemsGiveTheSameResults(t *testing.T) {
	r := start(t)
	expect.Equal(t, "lists on the local disk", r.model(r.Path("f"), r.Path("f")), 0)
	r.check("refusals", r.Path("refused"))
}

func TestMountOfTheReleaseGivesTheSameResults(t *testing.T) {
	r := start(t)
	old := &cluster.Mount{Dir: r.Path("old")}
	old.Process = r.Daemon("old", cluster.Mounted, filepath.Join(release.Programs(t), "pfsmount"), old.Dir, "--meta", r.Addr, "--key", r.KeyFile)
	old.Start()
	r.write(r.a.Path("f"), comb, 'x')
	expect.Equal(t, "the read", r.check(comb.args("read", old.Path("f"), 'x')...), "60000 bytes, 60000 of x, plainly")
	expect.Equal(t, "the write", r.check(comb.args("write", old.Path("f"), 'y')...), "60000 bytes, 60000 of y, plainly")
	r.read(r.a.Path("f"), comb, 'y')
	r.check("refusals", old.Path("refused"))

	expect.NoError(t, os.Mkdir(old.Path("d"), 0o755))
	expect.Equal(t, "the layout", r.check("layout", old.Path("d"), "65536", "2", ""), "65536 2 0: stripe_size=64KiB stripe_count=2")
	expect.Equal(t, "the servers", r.check("servers", old.Dir, "1"), "errno 95")
}

func TestMorePiecesThanOneTransferTakes(t *testing.T) {
	r := start(t)
	dust := pattern{length: 1, stride: 2, count: 70000}
	r.write(r.a.Path("f"), dust, 'x')
	r.read(r.b.Path("f"), dust, 'x')
	expect.File(t, r.b.Path("f"), dust.over(nil, 'x'))
}

func TestBadArgumentsAreRefused(t *testing.T) {
	r := start(t)
	r.check("refusals", r.a.Path("f"))
}

func TestThreadsAndChildrenShareADescriptor(t *testing.T) {
	r := start(t)
	r.check("shared", r.a.Path("f"))
}

func TestKilledCallersHarmNobody(t *testing.T) {
	r := start(t)
	r.check("killed", r.a.Path("f"), fmt.Sprint(gen.Seed(t)))
}

func TestOneCallMovesOver2GiB(t *testing.T) {
	r := start(t)
	// Linux cuts a write short at 2 GiB, even to /dev/null, which costs no time.
	const size = 2050 << 20
	expect.Equal(t, "a write of one piece", r.Run(static.path(t, "check"), "sink", fmt.Sprint(size)), fmt.Sprint(size))
	if !*huge {
		return
	}
	for _, length := range []int{60000, size} {
		r.Run(static.path(t, "check"), "huge", r.a.Path("f"), fmt.Sprint(length))
		r.Run(static.path(t, "check"), "huge", r.Path("f"), fmt.Sprint(length))
	}
}
