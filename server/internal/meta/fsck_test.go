package meta

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/jobs"
)

var (
	repairing = &wire.FsckRequest{Repair: true}
	scrubbing = &wire.FsckRequest{Scrub: true, Repair: true}
	narrow    = layout.Layout{StripeSize: 64 << 10}
)

func TestFsckRepairsTheNamespace(t *testing.T) {
	t.Parallel()
	// The tree is /a/b/f, /a/g and /h, and a name in braces stands for its inode's number.
	cases := map[string]struct {
		damage func(s *site, tx *files.Tx, a, b, f inodes.Place)
		found  []string
		file   string // where f is afterwards
	}{
		"link count": {func(s *site, tx *files.Tx, _, _, f inodes.Place) {
			f.Child.Nlink = 3
			s.db.Put(tx.Tx, tables.Inodes.Key(f.Child.Ino), f.Child)
		}, []string{"COUNT /a/b/f"}, "/a/b/f"},
		"folder size and parent": {func(s *site, tx *files.Tx, a, b, _ inodes.Place) {
			a.Child.Size, b.Child.Parent = 0, wire.RootIno
			s.db.Put(tx.Tx, tables.Inodes.Key(a.Child.Ino), a.Child)
			s.db.Put(tx.Tx, tables.Inodes.Key(b.Child.Ino), b.Child)
		}, []string{"COUNT /a", "COUNT /a/b"}, "/a/b/f"},
		"named orphan": {func(s *site, tx *files.Tx, _, _, f inodes.Place) {
			s.db.Put(tx.Tx, tables.Orphans.Key(f.Child.Ino), &wire.Empty{})
		}, []string{"COUNT /a/b/f"}, "/a/b/f"},
		"not listed": {func(s *site, tx *files.Tx, _, _, f inodes.Place) {
			s.db.Delete(tx.Tx, tables.Listings.Key(f.Dir.Ino, f.Cookie))
		}, []string{"ENTRY /a/b"}, "/a/b/f"},
		"only listed": {func(s *site, tx *files.Tx, _, _, f inodes.Place) {
			s.db.Delete(tx.Tx, tables.NameKey(f.Dir.Ino, f.Name.Name))
		}, []string{"ENTRY /a/b", "COUNT /a/b", "UNREACHABLE inode {f}"}, "/lost+found/inode-{f}"},
		"folder's inode gone": {func(s *site, tx *files.Tx, _, b, _ inodes.Place) {
			s.db.Delete(tx.Tx, tables.Inodes.Key(b.Child.Ino))
		}, []string{"ENTRY /a", "ENTRY inode {b}", "COUNT cluster", "UNREACHABLE inode {f}"}, "/lost+found/inode-{f}"},
		"folder without a name": {func(s *site, tx *files.Tx, _, b, _ inodes.Place) {
			tx.Inodes.Detach(b)
			s.db.Put(tx.Tx, tables.Inodes.Key(b.Dir.Ino), b.Dir)
		}, []string{"UNREACHABLE inode {b}"}, "/lost+found/inode-{b}/f"},
		"folder with two names": {func(s *site, tx *files.Tx, a, b, _ inodes.Place) {
			tx.Inodes.Attach(inodes.Place{Name: &wire.Name{Name: []byte("again")}, Entry: namespace.Entry{Dir: a.Dir}}, b.Child)
			s.db.Put(tx.Tx, tables.Inodes.Key(a.Dir.Ino), a.Dir)
		}, []string{"ENTRY /"}, "/a/b/f"},
		"cycle": {func(s *site, tx *files.Tx, a, b, _ inodes.Place) {
			tx.Inodes.Detach(a)
			tx.Inodes.Attach(inodes.Place{Name: &wire.Name{Name: []byte("a")}, Entry: namespace.Entry{Dir: b.Child}}, a.Child)
			for _, n := range []*wire.Inode{a.Dir, a.Child, b.Child} {
				s.db.Put(tx.Tx, tables.Inodes.Key(n.Ino), n)
			}
		}, []string{"UNREACHABLE inode {a}"}, "/lost+found/inode-{a}/b/f"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startSite(t, 1)
			maker := s.dial()
			s.ok(maker.MkdirAll(t.Context(), "/a/b", 0o755))
			data := s.put(maker, "/a/b/f", 100<<10, narrow)
			s.put(maker, "/a/g", 10, narrow)
			s.put(maker, "/h", 0, narrow)
			s.ok(maker.Close())
			s.wantClean()
			a, b, f := s.at("a"), s.at("a", "b"), s.at("a", "b", "f")
			s.edit(func(tx *files.Tx) error {
				// The places' inodes are not the txn's own, so nothing else raises their versions.
				a.Dir.Version, b.Child.Version = a.Dir.Version+1, b.Child.Version+1
				c.damage(s, tx, a, b, f)
				return nil
			})
			numbers := strings.NewReplacer("{a}", fmt.Sprint(a.Child.Ino), "{b}", fmt.Sprint(b.Child.Ino), "{f}", fmt.Sprint(f.Child.Ino))
			want := strings.Split(numbers.Replace(strings.Join(c.found, ",")), ",")
			before := s.namespaceRecords()
			if got := slices.Compact(s.fsck(&wire.FsckRequest{})); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
				t.Errorf("found %q, want %q", got, want)
			}
			if !maps.Equal(s.namespaceRecords(), before) {
				t.Error("fsck changed something without being asked to")
			}
			if got := s.fsck(repairing); len(got) == 0 || slices.ContainsFunc(got, func(line string) bool { return !strings.HasSuffix(line, " repaired") }) {
				t.Errorf("the repair gave %q", got)
			}
			s.wantClean()
			s.wantFile(s.dial(), numbers.Replace(c.file), data)
		})
	}
}

func TestFsckDeletesNothingWhileARecordIsDamaged(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	c := s.dial()
	s.put(c, "/f", 100<<10, narrow)
	s.migrate(c, "/f", layout.Layout{StripeSize: 4096})
	s.ok(c.Close())
	n := s.at("f").Child
	s.eventually("the donor to go", func() bool { return s.state().Inodes == 2 })
	s.edit(func(tx *files.Tx) error {
		s.db.PutRaw(tx.Tx, tables.Inodes.Key(n.Ino), []byte{0xff})
		return nil
	})
	s.wantFsck(repairing, "RECORD /f", "ORPHANED cluster")
}

func TestFsckNamesDamagedFilesAndDeletesStrays(t *testing.T) {
	t.Parallel()
	s := startSite(t, 2)
	c := s.dial()
	for _, name := range []string{"/gone", "/flipped", "/stray"} {
		s.put(c, name, 200<<10, narrow)
	}
	sound := s.put(c, "/sound", 200<<10, narrow)
	s.ok(c.Close())
	stray, gone, flipped := s.at("stray"), s.at("gone").Child, s.at("flipped").Child
	s.edit(func(tx *files.Tx) error {
		tx.Inodes.Detach(stray)
		s.db.Put(tx.Tx, tables.Inodes.Key(stray.Dir.Ino), stray.Dir)
		err := tx.Inodes.Delete(stray.Child)
		tx.CommitState()
		return err
	})
	s.whileStopped(func() {
		path := s.objectFiles(gone.Ino)[0]
		s.ok(errors.Join(os.Remove(path), os.Remove(path+".sums")))
		s.flip(s.objectFiles(flipped.Ino)[0], 5000)
	})
	s.wantFsck(&wire.FsckRequest{}, "MISSING /gone", "ORPHANED cluster", "ORPHANED cluster")
	s.wantFsck(scrubbing, "MISSING /gone", "LOST /flipped")
	damaged, err := admin.Damaged(t.Context(), s.pool())
	var paths []string
	for _, p := range damaged {
		paths = append(paths, admin.Subject(p))
	}
	if err != nil || !slices.Contains(paths, "/gone") || slices.Contains(paths, "/sound") {
		t.Errorf("the damaged paths are %q, %v", paths, err)
	}
	c = s.dial()
	s.ok(errors.Join(c.Remove(t.Context(), "/gone"), c.Remove(t.Context(), "/flipped")))
	s.wantFsck(repairing, "ORPHANED cluster repaired", "ORPHANED cluster repaired")
	s.eventually("the strays to go", func() bool { return len(s.objectFiles(stray.Child.Ino)) == 0 })
	s.wantClean()
	s.wantFile(c, "/sound", sound)

	s.io[0].stop()
	if got := slices.Compact(s.fsck(&wire.FsckRequest{})); !slices.Equal(got, []string{"UNAVAILABLE /sound", "UNAVAILABLE cluster"}) {
		t.Errorf("with a server down, fsck found %q", got)
	}
}

func TestScrubRepairsACopy(t *testing.T) {
	t.Parallel()
	s := startSite(t, 2)
	c := s.dial()
	data := s.put(c, "/f", 5<<20, layout.Layout{StripeCount: 1, Copies: 2})
	s.ok(c.Close())
	ino := s.at("f").Child.Ino
	s.whileStopped(func() {
		copies := s.objectFiles(ino)
		s.flip(copies[0], 1)
		s.flip(copies[1], 3<<20)
	})
	s.wantFsck(scrubbing, "DIFFERING /f repaired")
	s.wantFsck(scrubbing)
	s.wantFile(s.dial(), "/f", data)
}

func TestFsckRaisesNoAlarmUnderLoad(t *testing.T) {
	t.Parallel()
	s := startSite(t, 3)
	seed := rand.Uint64()
	t.Log("seed", seed)
	var load errgroup.Group
	var steps atomic.Int64
	var stop atomic.Bool
	for worker := range uint64(3) {
		c, random := s.dial(), rand.New(rand.NewPCG(seed, worker))
		load.Go(func() error {
			for ; !stop.Load(); steps.Add(1) {
				if err := churn(t.Context(), c, random); err != nil && !errors.Is(err, syscall.ENOENT) && !errors.Is(err, syscall.EEXIST) && !errors.Is(err, syscall.EBUSY) {
					stop.Store(true)
					return err
				}
			}
			return nil
		})
	}
	var alarms []string
	// Objects go a second after their files, so the load has to outlast some reaping.
	for reaped := 0; !stop.Load() && (steps.Load() < 500 || reaped < 20); {
		before := s.state().Inodes
		alarms = slices.Concat(alarms, s.fsck(repairing), s.fsck(scrubbing))
		reaped += max(0, int(before)-int(s.state().Inodes))
	}
	stop.Store(true)
	s.ok(load.Wait())
	if alarms = append(alarms, s.fsck(scrubbing)...); len(alarms) > 0 {
		t.Errorf("false alarms: %q", alarms)
	}
}

func churn(ctx context.Context, c *client.Client, random *rand.Rand) (err error) {
	name := func() string { return fmt.Sprint("/", random.IntN(12)) }
	l := layout.Layout{StripeSize: 4096 << random.IntN(4), Copies: 1 + random.IntN(2)}
	switch random.IntN(9) {
	case 0, 1:
		return c.Remove(ctx, name())
	case 2:
		return c.Rename(ctx, name(), name())
	case 3:
		return c.Link(ctx, name(), name())
	case 4:
		return c.Truncate(ctx, name(), random.Int64N(100<<10))
	case 5:
		_, err = c.Migrate(ctx, name(), l)
		return err
	}
	return c.WriteFile(ctx, name(), make([]byte, random.IntN(100<<10)), 0o644, client.WithLayout(l))
}

func TestJobsAreBoundedAndCanBeStopped(t *testing.T) {
	t.Parallel()
	s := startSite(t, 0)
	ctx, pool := t.Context(), s.pool()
	var last *wire.Job
	for range jobs.MaxJobs {
		var err error
		last, err = rpc.Call(ctx, pool, wire.StartBackup, &wire.Empty{})
		s.ok(err)
	}
	if _, err := rpc.Call(ctx, pool, wire.StartBackup, &wire.Empty{}); !errors.Is(err, syscall.EBUSY) {
		t.Fatalf("one job too many gave %v", err)
	}
	_, err := rpc.Call(ctx, pool, wire.StopJob, last)
	s.ok(err)
	if _, err := rpc.Call(ctx, pool, wire.PullJob, last); !errors.Is(err, syscall.ESRCH) {
		t.Fatalf("a stopped job gave %v", err)
	}
	s.wantClean()
}

// namespaceRecords leaves out the records that heartbeats change.
func (s *site) namespaceRecords() map[string]string {
	records := map[string]string{}
	s.ok(s.db.Snapshot(func(key string, value []byte) bool {
		if t := tables.Of(key); t != tables.Super && t != tables.Folders {
			records[key] = string(value)
		}
		return true
	}))
	return records
}
