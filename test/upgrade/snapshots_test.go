package upgrade

import (
	"bytes"
	"os"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestAMountOfTheReleaseLeavesASnapshotWhole(t *testing.T) {
	s := startRelease(t, 2, "")
	old := s.mount(s.old, "old")
	expect.NoError(t, os.Mkdir(old.Path("home"), 0o755))
	want := map[string][]byte{"small": []byte("small")}
	for i, name := range []string{"overwritten", "cut", "emptied", "removed", "replaced", "open"} {
		want[name] = gen.Bytes(uint64(i), 3<<20)
	}
	for name, data := range want {
		cluster.Put(t, old.Path("home", name), data)
	}
	for _, server := range append([]*cluster.Server{s.Meta}, s.IO...) {
		server.Stop()
		s.today.run(server)
		server.Start()
	}
	s.refused("pfs upgrade --finish", "snapshot", "create", "pfs:/home", "then")
	s.await(s.today, "upgrade", "--finish")

	open := cluster.Open(t, old.Path("home", "open"), os.O_WRONLY)
	writeAt := func(f *os.File, text string, off int64) {
		_, err := f.WriteAt([]byte(text), off)
		expect.NoError(t, err)
	}
	writeAt(open, "before", 5000)
	copy(want["open"][5000:], "before")
	s.pfs(s.today, "snapshot", "create", "pfs:/home", "then")
	writeAt(open, "after", 5002)
	overwritten := cluster.Open(t, old.Path("home", "overwritten"), os.O_WRONLY)
	writeAt(overwritten, string(gen.Bytes(9, 2<<20)), 12345)
	expect.NoError(t, open.Close())
	expect.NoError(t, overwritten.Close())
	expect.NoError(t, os.Truncate(old.Path("home", "cut"), 1<<20+7))
	cluster.Put(t, old.Path("home", "emptied"), gen.Bytes(10, 1<<20))
	cluster.Put(t, old.Path("home", "small"), []byte("other"))
	expect.NoError(t, os.Remove(old.Path("home", "removed")))
	expect.NoError(t, os.Rename(old.Path("home", "emptied"), old.Path("home", "replaced")))

	for _, m := range []*cluster.Mount{s.mount(s.today, "new"), s.mount(s.old, "old2")} {
		for name, data := range want {
			got, err := os.ReadFile(m.Path("home", ".snapshots", "then", name))
			if err != nil || !bytes.Equal(got, data) {
				t.Errorf("%s in the snapshot has changed, as %s sees it: %d bytes, %v", name, m.Dir, len(got), err)
			}
		}
		if got, err := os.ReadFile(m.Path("home", "replaced")); err != nil || !bytes.Equal(got, gen.Bytes(10, 1<<20)) {
			t.Errorf("the file that was written anew is wrong, as %s sees it: %d bytes, %v", m.Dir, len(got), err)
		}
	}
	s.pfs(s.today, "fsck")
}
