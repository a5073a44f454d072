package e2e

import (
	"bytes"
	"os"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestMigrationOfAnOpenFile(t *testing.T) {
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

	c.PFS("migrate", "-r", "--copies", "2", a.Path("run"))
	after := lstat(t, b.Path("run", "deep", "large"))
	if before.Ino != after.Ino || before.Mtim != after.Mtim {
		t.Errorf("the file was %+v, and is %+v", before, after)
	}
	copy(data[2<<20:], "changed")
	_, err = open.WriteAt([]byte("changed"), 2<<20)
	check(t, err)
	expect.File(t, a.Path("run", "deep", "large"), data)

	c.PFS("layout", "set", "--stripe-size", "64K", a.Path("run", "deep"))
	c.PFS("migrate", a.Path("run", "deep", "large"))
	if l := layoutOf(t, c, b.Path("run", "deep", "large")); l.Copies != 2 || l.StripeSize != 64<<10 {
		t.Errorf("the layout is %v", l)
	}
	expect.File(t, b.Path("run", "deep", "large"), data)
	c.PFS("scrub")
}
