package meta

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/store"
	"github.com/pfs/pfs/server/internal/object"
)

var oneObject = layout.Layout{StripeCount: 1, InlineSize: layout.NoInline}

// copyMeta returns a copy of the stopped metadata server's folder.
func (s *site) copyMeta() string {
	older := s.TempDir()
	s.ok(os.Remove(filepath.Join(s.dir, "ballast")))
	s.ok(os.CopyFS(older, os.DirFS(s.dir)))
	return older
}

func TestOlderFolderServesNothing(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	var older string
	s.whileStopped(func() { older = s.copyMeta() })
	c := s.dial()
	s.put(c, "later", 5000, oneObject)
	ino := s.at("later").Child.ObjectIno()
	s.ok(c.Close())
	s.stopMeta()
	s.io[0].stop()

	s.dir = older
	s.startMeta()
	dial := func() error {
		c, err := client.Dial(t.Context(), s.addr, client.WithKeyFile(s.keyFile), client.WithTimeout(time.Second))
		if err == nil {
			c.Close()
		}
		return err
	}
	if err := dial(); err == nil || !s.state().Unconfirmed {
		t.Fatal("a client was served before any I/O server had reported")
	}
	s.launchIO(s.io[0])
	s.eventually("the rollback to be noticed", func() bool { return s.state().Behind == 1 })
	s.stopMeta()
	s.startMeta()
	if err := dial(); err == nil || !strings.Contains(err.Error(), "--restore") {
		t.Errorf("after a restart, a client got %v", err)
	}
	if len(s.objectFiles(ino)) != 1 {
		t.Error("the later file's object is gone")
	}
}

// A crash can't be told from a rollback to the last heartbeat, so it must not give out an object's name again.
func TestNamesOfObjectsAreNotGivenOutTwice(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	made := func(name string) *wire.Inode {
		c := s.dial()
		s.wantFile(c, name, s.put(c, name, 5000, oneObject))
		s.ok(c.Close())
		return s.at(name).Child
	}
	first := made("first")
	s.whileStopped(func() {})
	clean := made("clean")

	s.stopMeta()
	f, err := folder.Open(s.dir, folder.Meta)
	s.ok(err)
	db, err := store.OpenLocal(f, s.logger())
	s.ok(err)
	s.super.Get().StoppedEpoch = 0
	super, err := proto.Marshal(s.super.Get())
	s.ok(errors.Join(err, db.Apply([]store.Write{{Key: tables.Super.Key(), Value: super}}, func() {}), db.Close(), f.Close()))
	s.startMeta()
	crashed := made("crashed")
	s.whileStopped(func() {})
	last := made("last")

	for _, n := range []*wire.Inode{first, clean, last} {
		if n.ObjectIno() != n.Ino {
			t.Errorf("inode %d has objects named %x", n.Ino, n.ObjectIno())
		}
	}
	if name := crashed.ObjectIno(); name == crashed.Ino || wire.InodeOfName(name) != crashed.Ino {
		t.Errorf("after a crash, inode %d has objects named %x", crashed.Ino, name)
	}
	s.edit(func(tx *files.Tx) error {
		for name, want := range map[uint64]bool{
			first.Ino: true, clean.Ino: true, crashed.ObjectIno(): true, last.Ino: true,
			crashed.Ino: false, crashed.ObjectIno() - crashed.Ino + last.Ino: false, crashed.ObjectIno() ^ 1<<40: false, s.cluster.Numbers.NextIno(): false,
		} {
			if s.cluster.Numbers.Issued(name) != want {
				t.Errorf("name %x counts as given out: %v", name, !want)
			}
		}
		return nil
	})
	s.wantClean()
}

// branchOff rolls the metadata server and I/O server 1 back together, and lets them serve for a
// while. Server 2, which is stopped, has the newer bytes of /f.
func branchOff(t *testing.T) (s *site, newerMeta string, newer []byte) {
	t.Parallel()
	s = startSite(t, 2)
	c := s.dial()
	s.put(c, "/f", 100<<10, onServer(1, 2))
	s.ok(c.Close())
	olderMeta, olderIO := "", t.TempDir()
	s.whileStopped(func() {
		olderMeta = s.copyMeta()
		s.ok(os.CopyFS(olderIO, os.DirFS(s.io[0].dir)))
	})
	for range 5 { // server 1 gets further than it will after the rollback
		s.whileStopped(func() {})
	}
	c, newer, newerMeta = s.dial(), randomBytes(100<<10), s.dir
	f, err := c.OpenFile(t.Context(), "/f", os.O_WRONLY, 0)
	s.ok(err)
	_, err = f.Write(newer)
	s.ok(errors.Join(err, f.Sync(), f.Close(), c.Close()))
	s.stopMeta()
	s.io[0].stop()
	s.io[1].stop()

	s.dir, s.io[0].dir = olderMeta, olderIO
	s.startMeta()
	s.launchIO(s.io[0])()
	s.eventually("server 2 to be dropped", func() bool {
		m, err := s.cluster.Map(t.Context(), nil)
		return err == nil && !slices.ContainsFunc(m.Groups, func(g *wire.Group) bool { return slices.Contains(g.Members, 2) })
	})
	for range 100 { // each raises the version of the map
		s.ok(s.dial().Close())
	}
	return s, newerMeta, newer
}

func TestTheLaterHistoryWinsOverOneThatHasBranchedOff(t *testing.T) {
	t.Parallel()
	for _, restarted := range []bool{false, true} {
		t.Run(fmt.Sprint("restarted=", restarted), func(t *testing.T) {
			s, _, newer := branchOff(t)
			if restarted {
				s.io[0].stop()
				s.stopMeta()
				s.startMeta()
			}
			s.launchIO(s.io[1])
			s.eventually("the rollback to be noticed", func() bool { return s.state().Behind == 2 })
			s.restore(s.backup())
			for _, io := range s.io {
				io.stop()
				s.launchIO(io)
			}
			s.awaitUp(2)
			s.wantFile(s.dial(), "/f", newer)
			s.eventually("the healing", func() bool { return s.state().Health.Degraded == 0 })
			s.io[1].stop()
			s.wantFile(s.dial(), "/f", newer)
		})
	}
}

func TestAServerOfABranchIsNoWitnessAgainstTheLaterHistory(t *testing.T) {
	s, newerMeta, newer := branchOff(t)
	s.stopMeta()
	s.io[0].stop()
	s.dir = newerMeta
	s.startMeta()
	s.launchIO(s.io[1])()
	f, err := folder.Open(s.io[0].dir, folder.IO)
	s.ok(err)
	defer f.Close()
	l := s.listen(&s.io[0].addr)
	defer l.Close()
	_, err = object.Start(t.Context(), object.Config{Folder: f, Key: s.key, Log: s.logger(), Meta: s.addr, Domain: s.io[0].domain}, l)
	if err == nil || !strings.Contains(err.Error(), "gone back in time") || s.state().Behind != 0 {
		t.Fatalf("the server of the branch got %v, and the metadata is behind server %d", err, s.state().Behind)
	}
	s.wantFile(s.dial(), "/f", newer)
}
