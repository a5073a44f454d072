package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/test/internal/cluster"
)

// wantOneLineError runs a command that must fail with one line that has the text.
func wantOneLineError(t *testing.T, c *cluster.Cluster, text string, args ...string) {
	t.Helper()
	if r := c.Try(c.Command(args...)...); r.Status != 1 || !strings.Contains(r.Stderr, text) || strings.Count(r.Stderr, "\n") != 1 {
		t.Errorf("%q gave %+v, want %q", args, r, text)
	}
}

func wantBytesAt(t *testing.T, path string, want []byte) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("%s has %d bytes that are not the %d wanted: %v", path, len(got), len(want), err)
	}
}

func TestMigrateCommand(t *testing.T) {
	c, a, b := startTwo(t)
	data := bytes.Repeat([]byte("0123456789"), 300<<10)
	check(t, os.MkdirAll(a.Path("run", "deep"), 0o755))
	check(t, os.WriteFile(a.Path("run", "deep", "large"), data, 0o644))
	check(t, os.WriteFile(a.Path("run", "small"), data[:10], 0o644))
	check(t, os.Symlink("nowhere", a.Path("run", "link")))
	before := lstat(t, b.Path("run", "deep", "large"))
	open, err := os.OpenFile(b.Path("run", "deep", "large"), os.O_RDWR, 0)
	check(t, err)
	defer open.Close()

	wantOneLineError(t, c, "give -r", "pfs", "migrate", "--copies", "2", a.Path("run"))
	wantOneLineError(t, c, "", "pfs", "migrate", "-r", "--stripe-count", "9", a.Path("run"))
	wantEqual(t, "the first run", c.PFS("migrate", "-r", "--copies", "2", a.Path("run")), "Files migrated: 2. With that layout already: 0.\n")
	wantEqual(t, "the second run", c.PFS("migrate", "-r", "--copies", "2", "/run"), "Files migrated: 0. With that layout already: 2.\n")
	after := lstat(t, b.Path("run", "deep", "large"))
	if before.Ino != after.Ino || before.Mtim != after.Mtim {
		t.Errorf("the file was %+v, and is %+v", before, after)
	}
	copy(data[2<<20:], "changed")
	_, err = open.WriteAt([]byte("changed"), 2<<20)
	check(t, err)
	wantBytesAt(t, a.Path("run", "deep", "large"), data)

	c.PFS("layout", "set", "--stripe-size", "64K", a.Path("run", "deep"))
	c.PFS("migrate", a.Path("run", "deep", "large"))
	if l := layoutOf(t, c, b.Path("run", "deep", "large")); l.Copies != 2 || l.StripeSize != 64<<10 {
		t.Errorf("the layout is %v", l)
	}
	wantBytesAt(t, b.Path("run", "deep", "large"), data)
	c.PFS("scrub")
}

func TestBackupRestoreAndFsckCommands(t *testing.T) {
	c, a, _ := startTwo(t)
	data, backup := bytes.Repeat([]byte("0123456789"), 10<<10), c.Path("monday.backup")
	for _, name := range []string{"kept", "line\nbreak"} {
		check(t, os.WriteFile(a.Path(name), data, 0o644))
	}
	wantOneLineError(t, c, "not a regular file", "pfs", "backup", c.Dir)
	wantOneLineError(t, c, "cannot write", "pfs", "backup", c.Path("missing", "file"))
	c.PFS("backup", backup)
	wantEqual(t, "the backup's mode", lstat(t, backup).Mode&0o777, 0o600)
	wantEqual(t, "fsck", c.PFS("fsck"), "Checked 3 inodes and 2 objects: no damage.\n")
	check(t, os.Remove(a.Path("line\nbreak")))
	cluster.Await(t, "its objects to go", func() bool { return strings.Contains(c.PFS("fsck"), "2 inodes and 1 objects") })
	check(t, os.WriteFile(a.Path("newer"), data, 0o644))

	c.Meta.Kill()
	usual := c.Meta.Args
	c.Meta.Args = slices.Concat(usual, []string{"--restore", backup})
	wantOneLineError(t, c, "empty folder", c.Meta.Args...)
	check(t, os.RemoveAll(c.Meta.Dir))
	wantOneLineError(t, c, "no such file", slices.Concat(usual, []string{"--restore", filepath.Join(c.Dir, "tuesday")})...)
	c.Meta.Start()
	c.Meta.AwaitOutput("the restore is complete")
	wantBytesAt(t, c.Mount().Path("kept"), data)

	wantOneLineError(t, c, "needs --repair", "pfs", "fsck", "--delete-newer")
	if r := c.Try(c.Command("pfs", "fsck", "--repair")...); r.Status != 1 || !strings.Contains(r.Stdout, `/line\nbreak: object 0`) || !strings.Contains(r.Stdout, "(kept)") {
		t.Errorf("fsck gave %+v", r)
	}
	var found struct {
		Remaining, Kept int
		Problems        []struct{ Kind, Path string }
	}
	check(t, json.Unmarshal([]byte(c.Try(c.Command("pfs", "fsck", "--json")...).Stdout), &found))
	if found.Remaining != 1 || found.Kept != 1 || found.Problems[0].Kind != "newer" || found.Problems[1].Path != "/line\nbreak" {
		t.Errorf("fsck found %+v", found)
	}
}
