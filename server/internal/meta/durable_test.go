package meta

import (
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/store"
)

// stallUntilCut keeps writes from the disk, and returns the power cut that loses them.
func (m *mortalStore) stallUntilCut(t *testing.T) (cut func()) {
	m.stall.Lock()
	cut = sync.OnceFunc(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.left = m.disk.CrashClone(vfs.CrashCloneCfg{})
		m.stall.Unlock()
	})
	t.Cleanup(cut)
	return cut
}

// beginChange returns once the store shows the key that an operation writes.
func (s *site) beginChange(session uint64, key string, op func(*txn) error) journal.Batch {
	batch, err := s.start(s.Context(), session, op)
	s.ok(err)
	s.workers.Go(func() { _ = s.await(batch) })
	s.eventually("the store to show the change", func() bool {
		value, err := s.store.Get(key)
		return err == nil && value != nil
	})
	return batch
}

func TestLookAtBusyFolderShowsOnlyWhatIsDurable(t *testing.T) {
	t.Parallel()
	s, disk := startMortal(t, rand.Uint64())
	const maker, looker = 1 << 40, 1<<40 + 1
	name := func(entry string) *wire.Name { return &wire.Name{Dir: wire.RootIno, Name: []byte(entry)} }
	mkdir := func(entry string) func(*txn) error {
		return func(tx *txn) error {
			_, err := tx.create(&wire.CreateRequest{Name: name(entry), Mode: syscall.S_IFDIR})
			return err
		}
	}
	s.ok(s.run(t.Context(), maker, mkdir("old")))
	cut, began := disk().stallUntilCut(t), time.Now()
	change := s.beginChange(maker, nameKey(wire.RootIno, []byte("new")), mkdir("new"))

	// look returns a view of the folder, and the batch that its reply waits for.
	look := func(at time.Time, entry string) (dir *wire.View, needs journal.Batch) {
		needs, err := s.start(t.Context(), looker, func(tx *txn) error {
			if tx.now = at; entry == "" {
				reply, err := tx.acquire(&wire.AcquireRequest{Ino: wire.RootIno})
				dir = reply.GetView()
				return err
			}
			reply, err := tx.lookup(&wire.LookupRequest{Name: name(entry)})
			if dir = reply.GetDir(); err == nil && (reply.Child == nil) != (entry == "missing") {
				t.Errorf("the lookup of %q found %v", entry, reply.Child)
			}
			return err
		})
		s.ok(err)
		return dir, needs
	}
	var shown []*wire.Inode
	for _, entry := range []string{"", "old", "missing"} {
		dir, needs := look(began, entry)
		if needs >= change || dir.Lease.Caches() {
			t.Fatalf("a look for %q waits for batch %d, with the change in %d, and gets %v", entry, needs, change, dir.Lease)
		}
		s.ok(s.await(needs))
		shown = append(shown, dir.Inode)
	}
	_, ofName := look(began, "new")
	cached, ofCached := look(began.Add(time.Hour), "")
	if ofName < change || ofCached < change || !cached.Lease.Caches() || cached.Inode.Size != 2 {
		t.Errorf("with the change in batch %d, its name waits for %d, and %v for %d", change, ofName, cached, ofCached)
	}

	cut()
	if s.await(change) == nil {
		t.Error("the change was acknowledged after the power cut")
	}
	left, err := store.OpenPebble(disk().left, "namespace", s.logger())
	s.ok(err)
	defer left.Close()
	kept, err := (&Server{store: left}).storedInode(wire.RootIno)
	s.ok(err)
	for _, dir := range shown {
		if !proto.Equal(dir, kept) {
			t.Errorf("a look showed %v, and the disk has %v", dir, kept)
		}
	}
}

// Each record comes just before the scan that finds it, and is lost just after.
func TestScansHandOutNothingThatIsNotDurable(t *testing.T) {
	t.Parallel()
	const id = 1000
	for what, c := range map[string]struct {
		from, key string
		record    proto.Message
		call      func(*site) error
	}{
		"chore": {choreTable.key(id), choreTable.key(id, id), &wire.Chore{Ino: id, Delete: true}, func(s *site) error {
			_, _, err := s.nextChores(map[uint32]*groupChores{id: {}})
			return err
		}},
		"quota": {quotaTable.key(), accountID{uid: id}.key(), &wire.Quota{Uid: id}, func(s *site) error {
			_, err := s.listQuotas(s.Context(), &wire.ListQuotasRequest{})
			return err
		}},
		"du": {listTable.key(wire.RootIno), listTable.key(wire.RootIno, id), &wire.Entry{Ino: id}, func(s *site) error {
			job, err := s.startDu(s.Context(), &wire.InodeRequest{Ino: wire.RootIno})
			s.ok(err)
			defer s.jobs.drop(job)
			for {
				if output, err := s.pullJob(s.Context(), job); err != nil || output.Last {
					return err
				}
			}
		}},
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			s, disk := startMortal(t, rand.Uint64())
			disk().scanning.Store(new(func(from string, scan func()) {
				if from == c.from {
					defer disk().stallUntilCut(t)()
					s.beginChange(0, c.key, func(tx *txn) error {
						tx.put(c.key, c.record)
						return nil
					})
				}
				scan()
			}))
			if err := c.call(s); wire.CodeOf(err) != wire.CodeUnavailable {
				t.Errorf("got %v, though a power cut has lost what was found", err)
			}
		})
	}
}

func TestRecentChoreWaitsForItsBatch(t *testing.T) {
	t.Parallel()
	s, disk := startMortal(t, rand.Uint64())
	c := s.dial()
	s.put(c, "/f", 100<<10, narrow)
	s.ok(c.Close())
	object := &wire.Object{Ino: 1000, Group: s.at("f").child.Groups[0]}
	disk().stallUntilCut(t)
	queued := s.beginChange(0, choreKey(object), func(tx *txn) error {
		tx.queueChore(&wire.Chore{Ino: object.Ino, Delete: true, Objects: []*wire.Object{object}})
		return nil
	})
	var chores []*wire.Chore
	needs, err := s.start(t.Context(), 0, func(tx *txn) (err error) {
		tx.chores.of(object.Group).unscanned = false // or it would be left to a scan
		chores, err = tx.recentChores(tx.cluster.Group(object.Group).Primary())
		return err
	})
	if err != nil || len(chores) != 1 || needs < queued {
		t.Errorf("%v, queued in batch %d, waits for %d: %v", chores, queued, needs, err)
	}
}
