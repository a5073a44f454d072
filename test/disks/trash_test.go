package disks

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
)

func TestTheTrashGivesWayOldestFirst(t *testing.T) {
	// The small disk has the second copy, so its primary is not the one that fills.
	r, data := start(t, nil, memory(256*mib), memory(64*mib)), gen.Bytes(1, 12*mib)
	r.PFS("layout", "set", "--servers", "1", "--copies", "2", r.mount.Dir)
	before := r.statfs().Bavail
	for _, name := range []string{"tiny", "oldest", "older", "newest"} {
		if name == "tiny" {
			check(t, r.put(name, data[:100]))
		} else {
			check(t, r.put(name, data))
		}
		check(t, os.Remove(r.mount.Path(name)))
	}
	if now := r.statfs().Bavail; now+mib/4096 < before {
		t.Errorf("df has %d blocks available with the trash, and had %d without", now, before)
	}
	left := func() string {
		var names []string
		for line := range strings.Lines(r.PFS("trash", "list", "pfs:/")) {
			if _, name, ok := strings.Cut(line, "pfs:/"); ok {
				names = append(names, strings.TrimSpace(name))
			}
		}
		return strings.Join(names, " ")
	}

	f := r.create("new", "--copies", "2")
	expect.Error(t, "a reservation that can never fit", fallocate(f, 0, 0, 200*mib), syscall.ENOSPC)
	expect.Equal(t, "the trash after that", left(), "tiny oldest older newest")
	check(t, fallocate(f, 0, 0, 26*mib))
	expect.Equal(t, "the trash after one that fits without the oldest", left()[:5], "tiny ")
	if strings.Contains(left(), "oldest") {
		t.Errorf("the trash has %s", left())
	}
	check(t, writeAt(f, gen.Bytes(2, 28*mib), 26*mib))
	expect.Equal(t, "the trash after a write that needs all the room", left(), "tiny")
	expect.Text(t, r.Status(), "3 left early")
}
