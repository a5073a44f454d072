package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

// setLayout returns a command line that has no key, and names no cluster.
func setLayout(flags, path string) []string {
	return slices.Concat([]string{"pfs", "layout", "set"}, strings.Fields(flags), []string{path})
}

func layoutOf(t *testing.T, c *cluster.Cluster, path string) (l layout.Layout) {
	t.Helper()
	check(t, json.Unmarshal([]byte(c.PFS("layout", "get", "--json", path)), &l))
	return l
}

func TestLayoutSaysWhereTheBytesGo(t *testing.T) {
	c, a, b := startTwo(t)
	for i, tc := range []struct {
		flags, want string
		shares      [4]int64 // MiB of a file of 6, for each server
	}{
		{"--stripe-size 2M --servers 3,1", "distribution=simple stripe_size=2MiB stripe_count=2 servers=3,1 copies=1 inline_size=16KiB", [4]int64{2, 0, 4, 0}},
		{"--distribution Basic --servers 2 --inline-size off", "distribution=basic stripe_count=1 servers=2 copies=1 inline_size=off", [4]int64{0, 6, 0, 0}},
		{"--distribution twod --bands 2 --band-stripes 2 --servers 1,2,3,4",
			"distribution=twod stripe_size=1MiB stripe_count=4 servers=1,2,3,4 copies=1 inline_size=16KiB bands=2 band_stripes=2", [4]int64{2, 2, 1, 1}},
		{"--distribution variable --strips 0:1M,1:2M --servers 4,2 --copies 1",
			"distribution=variable stripe_count=2 servers=4,2 copies=1 inline_size=16KiB strips=0:1MiB;1:2MiB", [4]int64{0, 4, 0, 2}},
	} {
		name := fmt.Sprint(i)
		c.Run(setLayout(tc.flags, a.Path(name))...)
		expect.Equal(t, "mode of the new file", lstat(t, b.Path(name)).Mode, unix.S_IFREG|0o644)
		expect.Equal(t, tc.flags, layoutOf(t, c, b.Path(name)).String(), tc.want)

		var shares [4]int64
		for i, s := range c.IO {
			shares[i] = s.DiskUsed()
		}
		put(t, a.Path(name), noise(6*mib))
		for i, s := range c.IO {
			shares[i] = (s.DiskUsed() - shares[i] + mib/2) / mib
		}
		expect.Equal(t, "shares of "+tc.flags, shares, tc.shares)
		expect.File(t, b.Path(name), noise(6*mib))
	}
}

func TestFolderLayoutIsInherited(t *testing.T) {
	c, a, b := startTwo(t)
	check(t, os.Mkdir(a.Path("d"), 0o755))
	put(t, a.Path("d", "older"), nil)
	c.Run(setLayout("--stripe-size 64K", a.Path("d"))...)
	c.Run(setLayout("--servers 4,2", a.Path("d"))...)
	check(t, os.Mkdir(b.Path("d", "sub"), 0o755))
	expect.Equal(t, "a new folder", layoutOf(t, c, a.Path("d", "sub")).String(), "stripe_size=64KiB servers=4,2")

	put(t, b.Path("d", "sub", "f"), noise(mib))
	expect.Text(t, layoutOf(t, c, a.Path("d", "sub", "f")).String(), "stripe_size=64KiB stripe_count=2 servers=4,2")
	c.Run(setLayout("--stripe-count 3", b.Path("d", "own"))...)
	expect.Text(t, layoutOf(t, c, a.Path("d", "own")).String(), "stripe_size=64KiB stripe_count=3")
	expect.Text(t, layoutOf(t, c, a.Path("d", "older")).String(), "stripe_size=1MiB stripe_count=4")

	check(t, unix.Removexattr(a.Path("d"), "user.pfs.layout"))
	expect.Equal(t, "a cleared folder", layoutOf(t, c, b.Path("d")).String(), "")
}

func TestSizesAreReadAsPeopleTypeThem(t *testing.T) {
	c := start(t)
	m := c.Mount()
	for i, size := range []string{"4M", "4m", "4MiB", "4194304", " 4 mb\r\n"} {
		byFlag, byXattr := m.Path(fmt.Sprint("flag", i)), m.Path(fmt.Sprint("xattr", i))
		c.Run("pfs", "layout", "set", "--stripe-size", size, byFlag)
		put(t, byXattr, nil)
		check(t, unix.Setxattr(byXattr, "user.pfs.stripe_size", []byte(size), 0))
		expect.Equal(t, "the flag "+size, getXattr(t, byFlag, "user.pfs.stripe_size"), "4MiB")
		expect.Equal(t, "the xattr "+size, layoutOf(t, c, byXattr).StripeSize, 4*mib)
	}
}

func TestImpossibleLayoutsHaveErrnos(t *testing.T) {
	m := start(t).Mount()
	for value, want := range map[string]error{"stripe_count=5": syscall.ERANGE, "servers=9": syscall.ENXIO, "colour=red": syscall.EINVAL} {
		expect.Error(t, value, unix.Setxattr(m.Dir, "user.pfs.layout", []byte(value), 0), want)
	}
}

func TestToolsDoNotTripOverLayouts(t *testing.T) {
	rsync := testenv.Program(t, "rsync")
	c := start(t)
	m := c.Mount()
	source := m.Path("source")
	check(t, os.Mkdir(source, 0o750))
	c.Run(setLayout("--stripe-size 64K --servers 4,1", source)...)
	put(t, source+"/large", noise(2*mib))
	put(t, source+"/small", noise(10))
	check(t, os.Link(source+"/small", source+"/hard"))
	check(t, os.Symlink("large", source+"/soft"))
	for _, path := range []string{source, source + "/large"} {
		check(t, unix.Setxattr(path, "user.origin", []byte("run 7"), 0))
	}
	// rsync takes times within the same second for equal.
	c.Run("touch", "-h", "-d", "2001-02-03 04:05:06.789", source+"/soft", source)
	want := describe(t, source)

	// The other cluster has no server 4.
	small := cluster.Start(t, cluster.Config{Servers: 1}).Mount()
	for tool, script := range map[string]string{
		"cp":    `cp -a "$0" "$1"`,
		"rsync": rsync + ` -aHX "$0/" "$1"`,
		"tar":   `mkdir "$1" && tar --xattrs --format=posix -C "$0" -c . | tar --xattrs --xattrs-include='*' -C "$1" -xp`,
	} {
		for _, to := range []string{m.Path(tool), small.Path(tool)} {
			expect.Equal(t, "result of "+tool, c.Try("sh", "-c", script, source, to), cluster.Result{})
			expect.Equal(t, "the copy by "+tool, describe(t, to), want)
			expect.Equal(t, "stripe size of the copy", getXattr(t, to+"/large", "user.pfs.stripe_size"), "1MiB")
		}
	}
}
