package repair

import (
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// twin returns a server on a copy of server 1's folder, with a port of its own.
func (r *rig) twin() *cluster.Process {
	s := r.server(1)
	return r.Daemon("twin", cluster.Serving, append(slices.Clone(s.Args), "--dir", r.copyFolder(s), "--listen", r.FreeAddr())...)
}

// wantRefused starts a server on a folder that another one is running on a copy of.
func (r *rig) wantRefused(second *cluster.Process) {
	r.t.Helper()
	second.Launch()
	cluster.Await(r.t, "the second server to be refused", func() bool {
		if strings.Contains(second.Output(), cluster.Serving) {
			r.t.Fatal("both servers are accepted")
		}
		return !second.Running()
	})
	expect.Equal(r.t, "the exit status of the second server", second.Wait(), 1)
	expect.Text(r.t, second.Output(), "I/O server 1", "copy")
}

func TestSecondServerOnACopyIsRefused(t *testing.T) {
	each(t, map[string]func(*rig) *cluster.Process{
		"copied running": (*rig).twin,
		"copied stopped": func(r *rig) *cluster.Process {
			r.server(1).Stop()
			defer r.server(1).Start()
			return r.twin()
		},
		"the metadata server has restarted": func(r *rig) *cluster.Process {
			defer r.Meta.Restart()
			return r.twin()
		},
	}, func(t *testing.T, makeTwin func(*rig) *cluster.Process) {
		r := start(t, setup{copies: 1})
		r.create("f", 2)
		twin := makeTwin(r)
		r.wantRefused(twin)
		r.overwrite("f00")
		r.wantRefused(twin)
		r.wantAll()
		r.server(1).Restart()
		r.wantAll()
		r.wantNoDamage()
	})
}

// Moving a folder by copying it is allowed. What is left behind must not come back as current.
func TestOriginalComesBackAfterItsCopyHasServed(t *testing.T) {
	each(t, endings, func(t *testing.T, end ending) {
		r := start(t, setup{copies: 1})
		r.create("f", 2)
		original := r.server(1)
		r.away(1, end)
		twin := r.twin()
		twin.Start()
		r.overwrite("f00")
		r.wantAll()
		r.wantRefused(original.Process)
		r.wantAll()

		// The original may now be refused or taken as outdated, but the copy still has the right bytes.
		twin.Stop()
		original.Launch()
		cluster.Await(t, "the original to serve or end", func() bool { return !original.Running() || strings.Contains(original.Output(), cluster.Serving) })
		if original.Running() {
			r.wantEIO("f00")
			// A server that is killed may not have recorded yet that it had the last file.
			if r.reader().failsRight("f01") {
				r.awaitDamaged(2)
				r.wantRecovered("f01", r.files["f01"])
				r.remove("f01.old")
			} else {
				r.awaitDamaged(1)
			}
			original.Stop()
		}
		twin.Start()
		r.wantAll()
	})
}

func TestFrozenOriginalWakesAfterItsCopyHasServed(t *testing.T) {
	r := start(t, setup{copies: 1})
	r.create("f", 2)
	twin, original := r.twin(), r.server(1)
	original.Freeze()
	r.awaitDown(1)
	twin.Start()
	r.overwrite("f00")
	original.Thaw()
	cluster.Await(t, "the original to give way", func() bool { return !original.Running() })
	expect.Text(t, original.Output(), "I/O server 1", "copy")
	r.wantAll()
}
