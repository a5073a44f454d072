package store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/testenv/pgtest"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta/store"
	"github.com/pfs/pfs/server/internal/meta/store/postgres"
)

// An opener opens one and the same store each time, unless someone has it open.
type opener func() (store.Store, error)

func openFolder(t *testing.T, path string) *folder.Folder {
	f, err := folder.Open(path, folder.Meta)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return f
}

func TestPebbleKeepsToItsFolderWhenThePathMeansAnother(t *testing.T) {
	path := filepath.Join(t.TempDir(), "meta")
	f := openFolder(t, path)
	db, err := store.OpenLocal(f, zap.NewNop())
	if err = errors.Join(err, os.Rename(path, path+".hidden"), os.MkdirAll(path+"/namespace", 0o700)); err != nil {
		t.Fatal(err)
	}
	// This is more than a memory table holds, so Pebble has to make new files.
	value := make([]byte, 1<<20)
	for i := range 20 {
		err = errors.Join(err, db.Apply([]store.Write{{Key: fmt.Sprint(i), Value: value}}, func() {}))
	}
	if err = errors.Join(err, db.Close(), f.Close()); err != nil {
		t.Fatal(err)
	}
	if strays, err := os.ReadDir(path + "/namespace"); err != nil || len(strays) > 0 {
		t.Errorf("the other folder holds %v, %v", strays, err)
	}
	if db, err = store.OpenLocal(openFolder(t, path+".hidden"), zap.NewNop()); err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if got, err := db.Get("19"); len(got) != len(value) {
		t.Errorf("the last value has %d bytes: %v", len(got), err)
	}
}

func TestPebble(t *testing.T) {
	conform(t, func(t *testing.T) opener {
		f := openFolder(t, t.TempDir())
		return func() (store.Store, error) { return store.OpenLocal(f, zap.NewNop()) }
	})
}

func TestPostgreSQL(t *testing.T) {
	pair := pgtest.Start(t)
	conform(t, func(t *testing.T) opener {
		name := pair.NewDatabase()
		holders := `SELECT count(*)::text FROM pfs_term WHERE holder <> ''`
		return func() (store.Store, error) {
			db, err := postgres.Open(pair.URL(name), time.Minute, zap.NewNop())
			if err != nil {
				return nil, err
			}
			t.Cleanup(db.Close)
			if _, err := db.Empty(t.Context()); err != nil {
				return nil, err
			}
			// Either wait is shorter than the lease.
			patience := 40 * time.Second
			if pair.Primary.Query(name, holders) != "0" {
				patience = 300 * time.Millisecond
			}
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			return db.Take(ctx)
		}
	})
}

func conform(t *testing.T, newStore func(*testing.T) opener) {
	for name, test := range map[string]func(*testing.T, opener){
		"model": testModel, "snapshot": testSnapshot, "atomic": testAtomic, "memory": testMemory, "one writer": testOneWriter,
	} {
		t.Run(name, func(t *testing.T) { test(t, newStore(t)) })
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (open opener) must(t *testing.T) store.Store {
	t.Helper()
	s, err := open()
	check(t, err)
	return s
}

func testModel(t *testing.T, open opener) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	r := rand.New(rand.NewPCG(seed, 0))
	// These bytes are not text, and sort differently as signed numbers or in a locale.
	text := func(n int) []byte {
		b := make([]byte, n)
		for i := range b {
			b[i] = "\x00\x01Ba\\\x80\xff"[r.IntN(7)]
		}
		return b
	}
	key := func() string { return string(text(1 + r.IntN(3))) }
	s, model := open.must(t), map[string][]byte{}
	defer func() { check(t, s.Close()) }()
	for step := range 150 {
		writes := make([]store.Write, r.IntN(30))
		for i := range writes {
			writes[i] = store.Write{Key: key(), Value: [][]byte{nil, {}, text(5), text(r.IntN(2) * r.IntN(9000))}[r.IntN(4)]}
			if model[writes[i].Key] = writes[i].Value; writes[i].Value == nil {
				delete(model, writes[i].Key)
			}
		}
		check(t, s.Apply(writes, func() {}))
		if step%50 == 49 {
			check(t, s.Close())
			s = open.must(t)
		}
		for range 4 {
			k := key()
			got, err := s.Get(k)
			if want := model[k]; err != nil || !bytes.Equal(got, want) || (got == nil) != (want == nil) {
				t.Fatalf("Get(%q) = %#v, %v; want %#v", k, got, err, want)
			}
		}
		keys := []string{key(), key(), key(), key(), key()}
		values, err := s.GetAll(keys)
		check(t, err)
		for i, k := range keys {
			if want := model[k]; !bytes.Equal(values[i], want) || (values[i] == nil) != (want == nil) {
				t.Fatalf("GetAll gives %q the value %#v, want %#v", k, values[i], want)
			}
		}
		a, b, limit := key(), key(), 1+r.IntN(200)
		from, to := min(a, b), max(a, b)
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(k string) bool { return k < from || k >= to })
		var got []string
		check(t, s.Scan(from, to, func(k string, value []byte) bool {
			if got = append(got, k); !bytes.Equal(value, model[k]) {
				t.Errorf("Scan gives %q the value %q, want %q", k, value, model[k])
			}
			return len(got) < limit
		}))
		if want = want[:min(limit, len(want))]; !slices.Equal(got, want) {
			t.Fatalf("Scan(%q, %q) visits %q, want %q", from, to, got, want)
		}
	}
}

// fill returns writes that give a run of numbered keys one value.
func fill(first, count int, value []byte) (writes []store.Write) {
	for i := range count {
		writes = append(writes, store.Write{Key: fmt.Sprintf("k%06d", first+i), Value: value})
	}
	return writes
}

func testSnapshot(t *testing.T, open opener) {
	const keys = 3000 // several pages
	s := open.must(t)
	defer s.Close()
	check(t, s.Apply(fill(0, keys, []byte("old")), func() {}))
	seen := 0
	check(t, s.Scan("k", "l", func(key string, value []byte) bool {
		if seen++; seen == 1 {
			check(t, s.Apply(append(fill(0, keys+100, []byte("new")), fill(2000, 50, nil)...), func() {}))
			if now, err := s.Get(key); string(now) != "new" {
				t.Errorf("a Get during the scan gives %q, %v", now, err)
			}
		}
		return string(value) == "old"
	}))
	if seen != keys {
		t.Errorf("the scan saw %d keys as they were, want %d", seen, keys)
	}
}

func testAtomic(t *testing.T, open opener) {
	const keys = 600
	s := open.must(t)
	defer s.Close()
	check(t, s.Apply(fill(0, keys, []byte{0}), func() {}))
	var readers sync.WaitGroup
	defer readers.Wait()
	for range 3 {
		readers.Go(func() {
			for range 10 {
				counts := map[byte]int{}
				err := s.Scan("k", "l", func(_ string, value []byte) bool { counts[value[0]]++; return true })
				if err != nil || !slices.Equal(slices.Collect(maps.Values(counts)), []int{keys}) {
					t.Errorf("a scan saw the values %v, and %v", counts, err)
				}
			}
		})
	}
	for round := range byte(20) {
		check(t, s.Apply(fill(0, keys, []byte{round}), func() {}))
	}
}

func testMemory(t *testing.T, open opener) {
	const size, keys, batch = 64 << 10, 1024, 64
	s := open.must(t)
	defer s.Close()
	for first := 0; first < keys; first += batch {
		check(t, s.Apply(fill(first, batch, make([]byte, size)), func() {}))
	}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	// Without cgo, and in half of the runs with the race detector, Pebble's cache is on Go's heap.
	// A scan fills that, and a compaction may empty it meanwhile. So what counts is the best of
	// a few scans, against the heap at either end.
	least := int64(math.MaxInt64)
	for try := 0; try < 5 && least > size*keys/4; try++ {
		before, most, seen := heap(), int64(0), 0
		check(t, s.Scan("k", "l", func(string, []byte) bool {
			if seen++; seen%100 == 1 {
				most = max(most, heap())
			}
			return true
		}))
		if seen != keys {
			t.Fatalf("a scan saw %d of %d keys", seen, keys)
		}
		least = min(least, most-max(before, heap()))
	}
	if least > size*keys/4 {
		t.Errorf("a scan held %d bytes", least)
	}
}

func testOneWriter(t *testing.T, open opener) {
	first := open.must(t)
	if second, err := open(); err == nil {
		t.Fatal(errors.Join(errors.New("the store opened twice"), second.Close()))
	}
	check(t, errors.Join(first.Held(), first.Apply(fill(0, 1, []byte("first")), func() {}), first.Close()))
	second := open.must(t)
	defer second.Close()
	if value, err := second.Get("k000000"); string(value) != "first" {
		t.Errorf("the next writer reads %q, %v", value, err)
	}
}
