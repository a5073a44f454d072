package journal

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"testing"

	"github.com/pfs/pfs/server/internal/meta/store"
)

var seed = flag.Uint64("seed", rand.Uint64(), "seed of the random test")

// A slowStore calls a hook wherever a disk would take time.
type slowStore struct {
	store.Store // the journal needs only Get and Apply
	afterGet    func()
	beforeApply func() error
	sync        func()

	mu      sync.Mutex
	values  map[string][]byte
	applies int
}

func newSlowStore() *slowStore {
	return &slowStore{values: map[string][]byte{}, afterGet: runtime.Gosched, sync: runtime.Gosched, beforeApply: func() error {
		runtime.Gosched()
		return nil
	}}
}

func (s *slowStore) value(key string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values[key]
}

func (s *slowStore) Get(key string) ([]byte, error) {
	defer s.afterGet()
	return s.value(key), nil
}

func (s *slowStore) Apply(writes []store.Write, placed func()) error {
	if err := s.beforeApply(); err != nil {
		return err
	}
	s.mu.Lock()
	s.applies++
	for _, w := range writes {
		s.values[w.Key] = w.Value
	}
	s.mu.Unlock()
	placed()
	s.sync()
	return nil
}

func number(value []byte) int {
	n, _ := strconv.Atoi(string(value))
	return n
}

// Workers count up keys as the server's operations do: under one mutex, which
// they let go of to load and to wait. Each count also sets or deletes a shadow.
func TestAgainstAMap(t *testing.T) {
	t.Logf("seed %d", *seed)
	const cacheBytes = 1000
	disk, want := newSlowStore(), map[string][]byte{}
	j := New(disk, cacheBytes)
	var mu sync.Mutex
	peek := func(key string) ([]byte, Batch) {
		for {
			if value, batch, ok := j.Peek(key); ok {
				if !bytes.Equal(value, want[key]) || (value == nil) != (want[key] == nil) {
					t.Errorf("%s is %q, want %q", key, value, want[key])
				}
				return value, batch
			}
			mu.Unlock()
			if err := j.Load(key); err != nil {
				t.Error(err)
			}
			mu.Lock()
		}
	}
	var workers sync.WaitGroup
	for worker := range uint64(8) {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(*seed, worker))
			for i := 0; i < 3000 && !t.Failed(); i++ {
				key := fmt.Sprint("key", random.IntN(12))
				mu.Lock()
				peek("shadow of " + key)
				value, batch := peek(key)
				if random.IntN(2) == 0 {
					value = strconv.AppendInt(nil, int64(number(value)+1), 10)
					shadow := [][]byte{nil, {}, value}[random.IntN(3)]
					want[key], want["shadow of "+key] = value, shadow
					batch = j.Append([]store.Write{{Key: key}, {Key: "shadow of " + key, Value: shadow}, {Key: key, Value: value}})
				}
				mu.Unlock()
				if err := j.Wait(batch); err != nil || number(disk.value(key)) < number(value) {
					t.Errorf("after the wait for %s = %s, the store has %s: %v", key, value, disk.value(key), err)
				}
			}
		})
	}
	workers.Wait()
	if !maps.EqualFunc(disk.values, want, bytes.Equal) {
		t.Errorf("the store has %q, want %q", disk.values, want)
	}
	if cached := len(j.cache.young) + len(j.cache.old); cached > cacheBytes/entryOverhead+2 || len(j.pending)+len(j.loads) > 0 {
		t.Errorf("%d values are cached, %d pending and %d loading", cached, len(j.pending), len(j.loads))
	}
}

func TestWritesDuringASyncShareTheNext(t *testing.T) {
	disk := newSlowStore()
	j := New(disk, 1<<20)
	var later []Batch
	disk.beforeApply = func() error {
		for i := len(later); i < 100; i++ {
			later = append(later, j.Append([]store.Write{{Key: fmt.Sprint(i), Value: []byte("v")}}))
		}
		return nil
	}
	err := j.Wait(j.Append([]store.Write{{Key: "first", Value: []byte("v")}}))
	if err != nil || disk.value("0") != nil || j.Newest() != later[99] {
		t.Fatalf("after the first batch: %v, %q, newest %d", err, disk.values, j.Newest())
	}
	for _, batch := range later {
		err = errors.Join(err, j.Wait(batch))
	}
	if err != nil || disk.applies != 2 || len(disk.values) != 101 {
		t.Errorf("%d syncs stored %d values: %v", disk.applies, len(disk.values), err)
	}
}

func TestSlowLoadDoesNotHideACommit(t *testing.T) {
	disk := newSlowStore()
	j := New(disk, 1<<20)
	var err error
	disk.afterGet = func() { err = j.Wait(j.Append([]store.Write{{Key: "k", Value: []byte("new")}})) }
	loadErr := j.Load("k")
	if value, _, _ := j.Peek("k"); string(value) != "new" || errors.Join(err, loadErr) != nil {
		t.Errorf("got %q, %v, %v", value, err, loadErr)
	}
}

func TestFailedCommitIsFinal(t *testing.T) {
	disk, broken := newSlowStore(), errors.New("the disk is broken")
	j := New(disk, 1<<20)
	for _, outcome := range []error{broken, nil} {
		disk.beforeApply = func() error { return outcome }
		if err := j.Wait(j.Append([]store.Write{{Key: "k", Value: []byte("v")}})); !errors.Is(err, broken) || disk.applies > 0 {
			t.Errorf("got %v after %d syncs", err, disk.applies)
		}
	}
}

func TestNextBatchGoesToTheStoreDuringASync(t *testing.T) {
	disk := newSlowStore()
	j := New(disk, 1<<20)
	set := func(value string) error { return j.Wait(j.Append([]store.Write{{Key: "k", Value: []byte(value)}})) }
	durable := func() string {
		value, _, _ := j.Durable("k")
		return string(value)
	}
	disk.sync = func() {
		// The store shows the value already.
		if err := j.Load("k"); err != nil || durable() != "" {
			t.Errorf("before any sync has ended %q is durable: %v", durable(), err)
		}
		disk.sync = func() {}
		if err := set("second"); err != nil || durable() != "second" {
			t.Errorf("after the second sync %q is durable: %v", durable(), err)
		}
	}
	if err := set("first"); err != nil || durable() != "second" || len(j.pending)+len(j.flying) > 0 {
		t.Errorf("%q is durable, and %d values are pending: %v", durable(), len(j.pending), err)
	}
}
