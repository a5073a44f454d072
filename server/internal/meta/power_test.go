package meta

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/server/internal/meta/store"
)

// A mortalStore is on a disk that loses power after some steps: before a write or
// sync, or after a commit. The disk then keeps what was synced, and some of the rest.
// No commit is acknowledged after that.
type mortalStore struct {
	store.Store

	mu     sync.Mutex
	random *rand.Rand
	disk   *vfs.MemFS
	steps  int // until the cut, or 0 if none is planned
	left   *vfs.MemFS
	// stall keeps writes from the disk while it is locked. The store shows them all the same.
	stall sync.RWMutex
	// scanning, if set, is given each scan's first key, and runs the scan.
	scanning atomic.Pointer[func(from string, scan func())]
}

func (m *mortalStore) Scan(from, to string, visit func(key string, value []byte) bool) (err error) {
	scanning := m.scanning.Load()
	if scanning == nil {
		return m.Store.Scan(from, to, visit)
	}
	(*scanning)(from, func() { err = m.Store.Scan(from, to, visit) })
	return err
}

func (m *mortalStore) cutAfter(steps int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.steps = steps
}

func (m *mortalStore) step() (dead bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.steps--; m.steps == 0 && m.left == nil {
		m.left = m.disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * m.random.IntN(3), RNG: m.random})
	}
	return m.left != nil
}

func (m *mortalStore) Apply(writes []store.Write, placed func()) error {
	err := m.Store.Apply(writes, placed)
	if m.step() {
		return errors.New("the power has failed")
	}
	return err
}

// startMortal returns a site, and a function that returns its current store.
func startMortal(t *testing.T, seed uint64) (*site, func() *mortalStore) {
	t.Log("seed", seed)
	s, current := newSite(t), &mortalStore{disk: vfs.NewCrashableMem(), random: rand.New(rand.NewPCG(seed, 1))}
	s.openStore = func() store.Store {
		next := &mortalStore{disk: current.disk, random: current.random}
		if current.left != nil {
			next.disk = current.left
		}
		var err error
		next.Store, err = store.OpenPebble(errorfs.Wrap(next.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
				next.stall.RLock()
				defer next.stall.RUnlock()
				next.step()
			}
			return nil
		})), "namespace", s.logger())
		s.ok(err)
		current = next
		return next
	}
	s.startAll(1)
	return s, func() *mortalStore { return current }
}

// A modelFile is shared by its names.
type modelFile struct{ data []byte }

// nextOperation returns a random call, applies it to the model, and says what it should return.
func nextOperation(s *site, c *client.Client, model map[string]*modelFile, random *rand.Rand) (what string, call func() error, want error) {
	ctx, a, b := s.Context(), fmt.Sprint(random.IntN(8)), fmt.Sprint(random.IntN(8))
	switch kind := random.IntN(6); {
	case kind < 3:
		data := randomBytes(random.IntN(20 << 10))
		what, call = "create", func() error {
			f, err := c.OpenFile(ctx, a, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
			if err != nil {
				return err
			}
			_, err = f.Write(data)
			return errors.Join(err, f.Close())
		}
		if model[a] != nil {
			want = fs.ErrExist
		} else {
			model[a] = &modelFile{data}
		}
	case model[a] == nil:
		what, call, want = "remove", func() error { return c.Remove(ctx, a) }, fs.ErrNotExist
	case kind == 3:
		what, call = "remove", func() error { return c.Remove(ctx, a) }
		delete(model, a)
	case kind == 4:
		what, call = "rename", func() error { return c.Rename(ctx, a, b) }
		if model[a] != model[b] {
			model[b] = model[a]
			delete(model, a)
		}
	default:
		what, call = "link", func() error { return c.Link(ctx, a, b) }
		if model[b] != nil {
			want = fs.ErrExist
		} else {
			model[b] = model[a]
		}
	}
	return fmt.Sprint(what, " ", a, " ", b), call, want
}

func (s *site) wantModel(model map[string]*modelFile) {
	s.Helper()
	c := s.dial()
	defer c.Close()
	entries, err := c.ReadDir(s.Context(), "/")
	s.ok(err)
	links := map[*modelFile]int{}
	for _, file := range model {
		links[file]++
	}
	if len(entries) != len(model) {
		s.Fatalf("the folder has %v, want %v", entries, slices.Sorted(maps.Keys(model)))
	}
	for name, file := range model {
		s.wantFile(c, name, file.data)
		info, err := c.Stat(s.Context(), name)
		s.ok(err)
		if got := int(info.Sys().(*syscall.Stat_t).Nlink); got != links[file] {
			s.Fatalf("%s has %d links, want %d", name, got, links[file])
		}
	}
}

// A call that was carried out twice would fail, and one that was lost would show later.
func TestPowerCutsLoseNothingAndRepeatNothing(t *testing.T) {
	t.Parallel()
	seed := rand.Uint64()
	s, disk := startMortal(t, seed)
	c, model, random := s.dial(), map[string]*modelFile{}, rand.New(rand.NewPCG(seed, 0))
	for range 15 {
		disk().cutAfter(1 + random.IntN(30))
		for cut := false; !cut; {
			what, call, want := nextOperation(s, c, model, random)
			done := make(chan error, 1)
			go func() { done <- call() }()
			var err error
			select {
			case err = <-done:
			case failure := <-s.Failed():
				t.Log(what, failure)
				s.stopMeta()
				s.startMeta()
				cut, err = true, <-done
			}
			if !errors.Is(err, want) {
				t.Fatalf("%s gave %v, want %v", what, err, want)
			}
		}
		s.wantModel(model)
	}
	s.awaitUp(1)
	s.wantClean()
}

// The writer dies with the server, at each step of the move in turn.
func TestPowerCutAsAnInlineFileMoves(t *testing.T) {
	t.Parallel()
	for steps := 1; steps <= 8; steps++ {
		t.Run(fmt.Sprint(steps), func(t *testing.T) {
			t.Parallel()
			s, disk := startMortal(t, rand.Uint64())
			writer := s.dial()
			old, more := s.put(writer, "/f", 10<<10, narrow), randomBytes(100<<10)
			f, err := writer.OpenFile(t.Context(), "/f", os.O_WRONLY|os.O_APPEND, 0)
			s.ok(err)
			disk().cutAfter(steps)
			done, synced := make(chan error, 1), false
			go func() {
				_, err := f.Write(more)
				done <- errors.Join(err, f.Sync())
			}()
			select {
			case failure := <-s.Failed():
				t.Log(failure)
			case err := <-done:
				s.ok(err)
				synced = true
				disk().cutAfter(1)
				disk().step()
			}
			s.stopMeta()
			s.io[0].stop()
			home := s.addr
			s.addr = "" // where the writer won't find it
			s.startMeta()
			s.launchIO(s.io[0])()
			c := s.dial()
			got, err := c.ReadFile(t.Context(), "/f")
			if whole := slices.Concat(old, more); err != nil || len(got) < len(old) || !bytes.HasPrefix(whole, got) || synced && len(got) < len(whole) {
				t.Fatalf("the file has %d bytes, of %d old and %d new (synced: %v): %v", len(got), len(old), len(more), synced, err)
			}
			// What the dead writer left in the objects must not show in a hole.
			f, err = c.OpenFile(t.Context(), "/f", os.O_WRONLY, 0)
			s.ok(err)
			_, err = f.WriteAt([]byte{1}, 200<<10)
			s.ok(errors.Join(err, f.Close()))
			s.wantFile(c, "/f", slices.Concat(got, make([]byte, 200<<10-len(got)), []byte{1}))
			s.wantClean()

			// The writer can close only once it has heard of its eviction and has a new session.
			// For that the I/O server has to move back too.
			s.ok(c.Close())
			s.whileStopped(func() { s.addr = home })
		})
	}
}
