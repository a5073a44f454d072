package repair

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/test/internal/cluster"
)

func (r *rig) drainAndRemove(id string) {
	r.t.Helper()
	r.PFS("drain", id)
	r.PFS("remove", id)
}

func (r *rig) wantEmpty(dir string) {
	r.t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		r.t.Fatalf("the folder that took the place of the server's own has %v, with the error %v", entries, err)
	}
}

func TestDrainAfterALazyUnmount(t *testing.T) {
	eachFilesystem(t, func(t *testing.T, filesystem string) {
		r := start(t, setup{copies: 1, servers: 2, ioDisks: filesystem})
		r.create("f", 10)
		s := r.server(1)
		// A server that has just started has none of its objects open.
		s.Restart()
		r.disks[s].Unmount()
		r.drainAndRemove("1")
		s.Kill()
		r.wantAll()
		r.wantEmpty(s.Dir)
		r.wantNoDamage()
	})
}

func TestWritesAfterALazyUnmountReachTheDisk(t *testing.T) {
	r := start(t, setup{copies: 1, ioDisks: "ext4"})
	r.create("f", 2)
	s := r.server(1)
	r.disks[s].Unmount()
	r.overwrite("f00")
	r.create("later", 9)
	s.Stop()
	r.wantEmpty(s.Dir)
	r.disks[s].Mount()
	s.Start()
	r.wantAll()
	r.wantNoDamage()
}

func TestMetadataAfterALazyUnmountReachesTheDisk(t *testing.T) {
	r := start(t, setup{copies: 1, metaDisk: "ext4"})
	r.create("f", 2)
	r.disks[r.Meta].Unmount()
	r.create("later", 2)
	r.PFS("backup", r.Path("backup"))
	r.Meta.Stop()
	r.wantEmpty(r.Meta.Dir)
	r.disks[r.Meta].Mount()
	r.Meta.Start()
	r.wantAll()
	r.wantNoDamage()
}

func TestDrainAfterTheFolderIsRenamed(t *testing.T) {
	r := start(t, setup{copies: 1, servers: 2})
	r.create("f", 10)
	s := r.server(1)
	s.Restart()
	check(t, os.Rename(s.Dir, s.Dir+".moved"))
	check(t, os.Mkdir(s.Dir, 0o700))
	r.drainAndRemove("1")
	s.Kill()
	r.wantAll()
	r.wantEmpty(s.Dir)
}

// The data file is whole, but with no checksums nothing can verify it at a new place.
func TestDrainKeepsAnObjectThatItCannotRead(t *testing.T) {
	r := start(t, setup{copies: 1, servers: 2})
	others := r.create("f", 10)[1:]
	r.server(1).Stop()
	r.harm(1, garbleSums, "f00")
	r.server(1).Start()
	drain := r.Daemon("drain", "", r.Command("pfs", "drain", "1")...)
	drain.Launch()
	cluster.Await(t, "the other objects to be copied", func() bool {
		return !slices.ContainsFunc(others, func(name string) bool { return len(holders(r.server(2).Dir, r.files[name])) == 0 })
	})
	r.awaitStatus("the drain to end, or status to count the file", func(s status) bool { return s.DamagedFiles == 1 || !drain.Running() })
	r.want(others...)
	if !drain.Running() && strings.Contains(drain.Output(), "is empty") && len(holders(r.server(2).Dir, r.files["f00"])) == 0 {
		t.Fatalf("the server has the only copy of an object, but the drain says:\n%s", drain.Output())
	}
	if len(holders(r.server(1).Dir, r.files["f00"]))+len(holders(r.server(2).Dir, r.files["f00"])) == 0 {
		t.Fatal("the drain has destroyed the object")
	}
	r.awaitDamaged(1)
	r.remove("f00")
	r.PFS("trash", "empty", "pfs:/f00")
	r.drainAndRemove("1")
	r.server(1).Kill()
	r.wantAll()
}

func TestDrainDoesNotHideDeletedObjects(t *testing.T) {
	r := start(t, setup{copies: 1, servers: 2})
	others := r.create("f", 10)[2:]
	r.server(1).Stop()
	r.harm(1, deleteObject, "f00", "f01")
	r.server(1).Start()
	r.PFS("drain", "--no-wait", "1")
	r.awaitDamaged(2)
	r.wantEIO("f00", "f01")
	r.want(others...)
}
