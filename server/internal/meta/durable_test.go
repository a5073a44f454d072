package meta

import (
	"errors"
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/pending"
	"github.com/pfs/pfs/server/internal/meta/store"
	"github.com/pfs/pfs/server/internal/meta/txn"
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
func (s *site) beginChange(session uint64, key string, op func(*files.Tx) error) journal.Batch {
	batch, err := s.ns().files.Start(s.Context(), session, op)
	s.ok(err)
	s.workers.Go(func() { _ = s.db.Await(batch) })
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
	mkdir := func(entry string) func(*files.Tx) error {
		return func(tx *files.Tx) error {
			_, err := s.ns().ops.Create(tx, &wire.CreateRequest{Name: name(entry), Mode: syscall.S_IFDIR})
			return err
		}
	}
	s.ok(s.ns().files.Run(t.Context(), maker, mkdir("old")))
	cut, began := disk().stallUntilCut(t), time.Now()
	change := s.beginChange(maker, tables.NameKey(wire.RootIno, []byte("new")), mkdir("new"))

	// look returns a view of the folder, and the batch that its reply waits for.
	look := func(at time.Time, entry string) (dir *wire.View, needs journal.Batch) {
		needs, err := s.ns().files.Start(t.Context(), looker, func(tx *files.Tx) error {
			if tx.Now = at; entry == "" {
				reply, err := s.ns().ops.Acquire(tx, &wire.AcquireRequest{Ino: wire.RootIno})
				dir = reply.GetView()
				return err
			}
			reply, err := s.ns().ops.Lookup(tx, &wire.LookupRequest{Name: name(entry)})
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
		s.ok(s.db.Await(needs))
		shown = append(shown, dir.Inode)
	}
	_, ofName := look(began, "new")
	cached, ofCached := look(began.Add(time.Hour), "")
	if ofName < change || ofCached < change || !cached.Lease.Caches() || cached.Inode.Size != 2 {
		t.Errorf("with the change in batch %d, its name waits for %d, and %v for %d", change, ofName, cached, ofCached)
	}

	cut()
	if s.db.Await(change) == nil {
		t.Error("the change was acknowledged after the power cut")
	}
	left, err := store.OpenPebble(disk().left, "namespace", s.logger())
	s.ok(err)
	defer left.Close()
	root, err := left.Get(tables.Inodes.Key(wire.RootIno))
	kept := new(wire.Inode)
	s.ok(errors.Join(err, proto.Unmarshal(root, kept)))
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
		"pending": {tables.Pending.Key(id), tables.Pending.Key(id, id), &wire.PendingOp{Ino: id, Delete: true}, func(s *site) error {
			delivery := pending.New(s.db, oneGroup(id), nil).Deliver(1)
			return s.db.Run(s.Context(), func(tx *txn.Tx) error {
				_, err := delivery.Next(tx)
				return err
			})
		}},
		"quota": {tables.Quotas.Key(), tables.Quotas.Key(0, id), &wire.Quota{Uid: id}, func(s *site) error {
			_, err := rpc.Call(s.Context(), s.pool(), wire.ListQuotas, &wire.ListQuotasRequest{})
			return err
		}},
		"du": {tables.Listings.Key(wire.RootIno, 1), tables.Listings.Key(wire.RootIno, id), &wire.Entry{Ino: id}, func(s *site) error {
			job, err := rpc.Call(s.Context(), s.pool(), wire.StartDu, &wire.InodeRequest{Ino: wire.RootIno})
			s.ok(err)
			for {
				if output, err := s.jobs.Pull(s.Context(), job); err != nil || output.Last {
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
					s.beginChange(0, c.key, func(tx *files.Tx) error {
						s.db.Put(tx.Tx, c.key, c.record)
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

// A oneGroup is a cluster in which every server leads that group, which the real one lacks.
type oneGroup uint32

func (g oneGroup) LedBy(uint32) []uint32 { return []uint32{uint32(g)} }
func (oneGroup) WakePrimary(uint32)      {}

func TestRecentPendingDeleteWaitsForItsBatch(t *testing.T) {
	t.Parallel()
	const id = 1000
	s, disk := startMortal(t, rand.Uint64())
	queue := pending.New(s.db, oneGroup(id), nil)
	deliver := func() (ops []*wire.PendingOp, needs journal.Batch) {
		delivery := queue.Deliver(1)
		needs, err := s.db.Start(t.Context(), func(tx *txn.Tx) (err error) {
			ops, err = delivery.Next(tx)
			return err
		})
		s.ok(err)
		return ops, needs
	}
	deliver() // the first one scans
	disk().stallUntilCut(t)
	queued := s.beginChange(0, tables.Pending.Key(id, id), func(tx *files.Tx) error {
		queue.Add(tx.Tx, &wire.PendingOp{Ino: id, Delete: true, Objects: []*wire.Object{{Ino: id, Group: id}}})
		return nil
	})
	if ops, needs := deliver(); len(ops) != 1 || needs < queued {
		t.Errorf("%v, queued in batch %d, waits for %d", ops, queued, needs)
	}
}
