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
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/store"
)

var seed = flag.Uint64("seed", rand.Uint64(), "seed of the random test")

// A slowStore calls a hook wherever a disk would take time.
type slowStore struct {
	store.Store // the journal needs only reads and Apply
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

func (s *slowStore) GetAll(keys []string) (values [][]byte, _ error) {
	defer s.afterGet()
	for _, key := range keys {
		values = append(values, s.value(key))
	}
	return values, nil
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

// large returns enough writes for a batch to overlap the one before it.
func large() []Write {
	writes := make([]Write, overlapWrites)
	for i := range writes {
		writes[i].Key = fmt.Sprint("filler", i)
	}
	return writes
}

// Workers count up keys as the server's operations do: under one mutex, which
// they let go of to load and to wait. Each count also sets or deletes a shadow.
func TestAgainstAMap(t *testing.T) {
	t.Logf("seed %d", *seed)
	const cacheBytes = 1000
	disk, want := newSlowStore(), map[string][]byte{}
	var mu sync.Mutex
	j := New(disk, cacheBytes, &mu)
	peek := func(key string) ([]byte, Batch) {
		for {
			if value, batch, ok := j.Peek(key); ok {
				if !bytes.Equal(value, want[key]) || (value == nil) != (want[key] == nil) {
					t.Errorf("%s is %q, want %q", key, value, want[key])
				}
				return value, batch
			}
			mu.Unlock()
			if err := j.Load(key, "key1", "shadow of key2", key); err != nil {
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
					writes := []Write{{Key: key}, {Key: "shadow of " + key, Value: shadow}, {Key: key, Value: value}}
					if random.IntN(50) == 0 {
						writes = append(writes, large()...)
						for i := range writes[3:] {
							want[writes[3+i].Key] = nil
						}
					}
					batch = j.Append(writes)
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
	if cached := len(j.cache.shards[0].young) + len(j.cache.shards[0].old); cached > cacheBytes/entryOverhead+2 || len(j.pending)+len(j.loads) > 0 {
		t.Errorf("%d values are cached, %d pending and %d loading", cached, len(j.pending), len(j.loads))
	}
}

func TestWritesDuringASyncShareTheNext(t *testing.T) {
	disk := newSlowStore()
	j := New(disk, 1<<20, new(sync.Mutex))
	var later []Batch
	disk.beforeApply = func() error {
		for i := len(later); i < 100; i++ {
			later = append(later, j.Append([]Write{{Key: fmt.Sprint(i), Value: []byte("v")}}))
		}
		return nil
	}
	err := j.Wait(j.Append([]Write{{Key: "first", Value: []byte("v")}}))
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
	j := New(disk, 1<<20, new(sync.Mutex))
	var err error
	disk.afterGet = func() { err = j.Wait(j.Append([]Write{{Key: "k", Value: []byte("new")}})) }
	loadErr := j.Load("k")
	if value, _, _ := j.Peek("k"); string(value) != "new" || errors.Join(err, loadErr) != nil {
		t.Errorf("got %q, %v, %v", value, err, loadErr)
	}
}

func TestFailedCommitIsFinal(t *testing.T) {
	disk, broken := newSlowStore(), errors.New("the disk is broken")
	j := New(disk, 1<<20, new(sync.Mutex))
	for _, outcome := range []error{broken, nil} {
		disk.beforeApply = func() error { return outcome }
		if err := j.Wait(j.Append([]Write{{Key: "k", Value: []byte("v")}})); !errors.Is(err, broken) || disk.applies > 0 {
			t.Errorf("got %v after %d syncs", err, disk.applies)
		}
	}
}

func TestALargeBatchGoesToTheStoreDuringASync(t *testing.T) {
	disk := newSlowStore()
	j := New(disk, 1<<20, new(sync.Mutex))
	set := func(value string) error {
		return j.Wait(j.Append(append(large(), Write{Key: "k", Value: []byte(value)})))
	}
	durable := func() string {
		value, changing := j.Durable("k")
		if !changing {
			value, _, _ = j.Peek("k")
		}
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

func TestAFailedCommitEndsEveryWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, broken := newSlowStore(), errors.New("the disk is broken")
		disk.beforeApply = func() error {
			time.Sleep(time.Second)
			return broken
		}
		var guard sync.Mutex
		j := New(disk, 1<<20, &guard)
		var waiters sync.WaitGroup
		for range 2 { // the batch that fails, and the one after it
			guard.Lock()
			batch := j.Append([]Write{{Key: "k"}})
			guard.Unlock()
			for range 3 {
				waiters.Go(func() {
					if err := j.Wait(batch); !errors.Is(err, broken) {
						t.Errorf("the wait for batch %d gave %v", batch, err)
					}
				})
			}
			synctest.Wait()
		}
		waiters.Wait()
	})
}

func TestALiveRecordIsStoredAsItWasWhenItsBatchClosed(t *testing.T) {
	disk, live := newSlowStore(), &records.Counts{InlineFiles: 1}
	j := New(disk, 1<<20, new(sync.Mutex))
	stored := func(key string) int64 {
		record := new(records.Counts)
		expect.NoError(t, records.Decode(key, disk.value(key), record))
		return record.InlineFiles
	}
	j.Append([]Write{{Key: "live", Value: []byte("replaced")}, {Key: "deleted", Record: live, Live: true}})
	batch := j.Append([]Write{{Key: "live", Record: live, Live: true}, {Key: "deleted"}, {Key: "later", Record: &records.Counts{InlineFiles: 7}}})
	live.InlineFiles = 2
	disk.beforeApply = func() error {
		live.InlineFiles = 3 // as an operation of the next batch would
		return nil
	}
	expect.NoError(t, j.Wait(batch))
	expect.Equal(t, "the live record", stored("live"), 2)
	expect.Equal(t, "the record that nobody had encoded", stored("later"), 7)
	expect.Equal(t, "the deleted record is gone", disk.value("deleted") == nil, true)
}
