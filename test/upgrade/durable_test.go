package upgrade

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

func (s *site) wantDurable(want layout.Durability, paths ...string) {
	s.t.Helper()
	for _, path := range paths {
		var l layout.Layout
		check(s.t, json.Unmarshal([]byte(s.pfs(s.today, "layout", "get", "--json", "pfs:/"+path)), &l))
		expect.Equal(s.t, "the durability of "+path, l.Durable, want)
	}
}

func TestDurabilityMeetsTheRelease(t *testing.T) {
	t.Parallel()
	s := startRelease(t, 2, "")
	old, today := s.mount(s.old, "old"), s.mount(s.today, "today")
	data := gen.Bytes(1, 100<<10)
	cluster.Put(t, s.Path("source"), data)
	s.Run("mkdir", old.Path("d"))
	s.Run("cp", "source", old.Path("f"))
	wantRefusals := func() {
		const refusal = "durable=fsync needs format 2: upgrade all servers, and run pfs upgrade --finish"
		for _, path := range []string{"pfs:/d", "pfs:/f", "pfs:/new", today.Path("d"), today.Path("new")} {
			s.refused(refusal, "layout", "set", "--durable", "fsync", path)
		}
		s.refused(refusal, "migrate", "--durable", "fsync", "pfs:/f")
		s.refused(refusal, "migrate", "--durable", "fsync", "--stripe-size", "8K", "pfs:/f")
		s.refused("older pfs, which has no --durable", "layout", "set", "--durable", "fsync", old.Path("d"))
		s.pfs(s.today, "layout", "set", "--durable", "close", "pfs:/f")
		s.wantDurable(0, "d", "f")
		expect.Text(t, s.pfs(s.today, "layout", "get", "pfs:/f"), "stripe_size   1MiB")
		expect.Equal(t, "the names", s.Run("ls", old.Dir), "d\nf\n")
	}
	wantRefusals()
	for _, server := range append(s.metas, s.IO...) {
		s.today.run(server)
		server.Restart()
	}
	wantRefusals()
	s.await(s.today, "upgrade", "--finish")

	s.pfs(s.today, "layout", "set", "--durable", "fsync", "--stripe-size", "64K", today.Path("d"))
	s.pfs(s.today, "layout", "set", "--durable", "fsync", today.Path("f"))
	s.pfs(s.old, "layout", "set", "--stripe-count", "1", "pfs:/d")
	check(t, unix.Removexattr(old.Path("d"), "user.pfs.stripe_size"))
	check(t, unix.Removexattr(old.Path("d"), "user.pfs.layout"))
	s.Run("mkdir", old.Path("d/sub"))
	s.Run("cp", "source", old.Path("d/new"))
	s.pfs(s.old, "migrate", "--stripe-size", "8K", "pfs:/f")
	s.wantDurable(layout.DurableAtFsync, "d", "d/sub", "d/new", "f")
	expect.File(t, today.Path("f"), data)

	// Nor does a file gain the setting of its folder.
	s.pfs(s.today, "layout", "set", "--durable", "close", today.Path("d/new"))
	s.pfs(s.old, "migrate", "--stripe-size", "8K", "pfs:/d/new")
	s.wantDurable(0, "d/new")
}

func TestAMountOfTheReleaseWorksBesideALog(t *testing.T) {
	t.Parallel()
	s := startRelease(t, 1, "")
	for _, server := range append(s.metas, s.IO...) {
		s.today.run(server)
		server.Restart()
	}
	s.await(s.today, "upgrade", "--finish")
	s.pfs(s.today, "layout", "set", "--durable", "fsync", "pfs:/")
	old, today := s.mount(s.old, "old"), s.mount(s.today, "today")
	for round := range 6 {
		// A new folder is delegated, so the changes below are still in the log when the old mount looks.
		dir, data := fmt.Sprint(round, "/"), gen.Bytes(uint64(round), 100<<(round*2))
		check(t, os.Mkdir(today.Path(dir), 0o755))
		for _, name := range []string{"gone", "f", "new"} {
			cluster.Put(t, today.Path(dir+name), append(data, name...))
		}
		check(t, errors.Join(os.Chmod(today.Path(dir+"new"), 0o600), os.Rename(today.Path(dir+"new"), today.Path(dir+"f")), os.Remove(today.Path(dir+"gone"))))
		switch round % 3 {
		case 0:
			expect.Error(t, "an exclusive create", unix.Mknod(old.Path(dir+"f"), unix.S_IFREG, 0), unix.EEXIST)
		case 1:
			expect.Error(t, "an rmdir", unix.Rmdir(old.Path(dir)), unix.ENOTEMPTY)
		}
		expect.File(t, old.Path(dir+"f"), append(data, "new"...))
		expect.Equal(t, "the names", s.Run("ls", old.Path(dir)), "f\n")
		check(t, os.Rename(old.Path(dir+"f"), old.Path(dir+"moved")))
		expect.Equal(t, "the mode", s.Run("stat", "-c", "%a", today.Path(dir+"moved")), "600\n")
	}

	// Both fill one folder at once, and the new mount empties it.
	const files = 100
	check(t, os.Mkdir(today.Path("both"), 0o755))
	var writers errgroup.Group
	for i, dir := range []string{old.Path("both"), today.Path("both")} {
		writers.Go(func() (err error) {
			for n := i; n < files && err == nil; n += 2 {
				err = os.WriteFile(fmt.Sprint(dir, "/", n), fmt.Append(nil, n), 0o644)
			}
			return err
		})
	}
	check(t, writers.Wait())
	for n := range files {
		expect.File(t, old.Path(fmt.Sprint("both/", n)), fmt.Append(nil, n))
	}
	s.Run("find", today.Path("both"), "-type", "f", "-delete")
	for n := range files {
		expect.Error(t, "a removed file", unix.Access(old.Path(fmt.Sprint("both/", n)), unix.F_OK), unix.ENOENT)
	}
	s.pfs(s.today, "fsck")
}
