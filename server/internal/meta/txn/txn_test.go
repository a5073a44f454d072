package txn_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
	"github.com/pfs/pfs/server/internal/meta/txn/txntest"
)

func get(t *testing.T, k txn.Keyspace, key string) (value string) {
	t.Helper()
	txntest.Do(t, k, func(tx *txn.Tx) error {
		raw, err := k.GetRaw(tx, key)
		value = string(raw)
		return err
	})
	return value
}

func TestAnAttemptThatFailsOrRetriesLeavesNothing(t *testing.T) {
	k := txntest.New(t)
	cell, _, err := txn.LoadCell(k, "cell", &records.Counts{InlineFiles: 1})
	expect.NoError(t, err)
	var events []string
	change := func(tx *txn.Tx, name string) {
		k.PutRaw(tx, name, []byte("written"))
		cell.Edit(tx).InlineFiles *= 2
		tx.OnCommit(func() { events = append(events, "commit "+name) })
		tx.OnAbort(func() { events = append(events, "abort "+name) })
	}
	txntest.Abort(t, k, func(tx *txn.Tx) error {
		change(tx, "kept")
		tx.Commit()
		change(tx, "failed")
		return nil
	})
	var attempts txn.Local[int]
	txntest.Do(t, k, func(tx *txn.Tx) error {
		n, first := attempts.Of(tx)
		*n++
		if change(tx, fmt.Sprint("attempt", *n)); first {
			tx.Defer(func() { events = append(events, "end") })
			return errors.Join(txn.Retry(func(context.Context) error { return nil }))
		}
		return nil
	})
	expect.Equal(t, "the events", fmt.Sprint(events), "[commit kept abort failed abort attempt1 commit attempt2 end]")
	for key, want := range map[string]string{"kept": "written", "failed": "", "attempt1": "", "attempt2": "written"} {
		expect.Equal(t, key, get(t, k, key), want)
	}
	stored, _, err := txn.LoadCell(k, "cell", new(records.Counts))
	expect.NoError(t, err)
	expect.Equal(t, "the cell in memory and in the store", fmt.Sprint(cell.Get().InlineFiles, stored.Get().InlineFiles), "4 4")
}

func TestKeyspacesDoNotSeeEachOther(t *testing.T) {
	all := txntest.New(t)
	one, two := all.Keyspace("N1"), all.Keyspace("N2")
	txntest.Do(t, all, func(tx *txn.Tx) error {
		one.PutRaw(tx, "key", []byte("one"))
		two.PutRaw(tx, "key", []byte("two"))
		return nil
	})
	var seen []string
	expect.NoError(t, one.Snapshot(func(key string, value []byte) bool {
		seen = append(seen, key+"="+string(value))
		return true
	}))
	expect.Equal(t, "the snapshot", fmt.Sprint(seen), "[key=one]")
	expect.Equal(t, "the other's value", get(t, two, "key"), "two")
}

func TestAWaitForAClientEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		_, failure := txn.New(nil).Start(t.Context(), func(tx *txn.Tx) error { return txn.RetryWhen(nil, tx.Now.Add(time.Second)) })
		if waited := time.Since(began); wire.CodeOf(failure) != wire.CodeUnavailable || waited != txn.MaxWait {
			t.Errorf("got %v after %v", failure, waited)
		}
	})
}

func TestEditsOfACellAreUndoneInAnyMixture(t *testing.T) {
	k := txntest.New(t)
	cell, _, err := txn.LoadCell(k, "cell", &records.Counts{InlineFiles: 1})
	expect.NoError(t, err)
	add := func(tx *txn.Tx) { cell.EditWithUndo(tx, func(c *records.Counts) { c.InlineFiles-- }).InlineFiles++ }
	txntest.Abort(t, k, func(tx *txn.Tx) error {
		add(tx)
		tx.OnCommit(func() { cell.Edit(tx).InlineFiles *= 10 })
		tx.Commit()
		add(tx)
		cell.Edit(tx).InlineFiles *= 3
		add(tx)
		return nil
	})
	stored, _, err := txn.LoadCell(k, "cell", new(records.Counts))
	expect.NoError(t, err)
	expect.Equal(t, "the cell in memory and in the store", fmt.Sprint(cell.Get().InlineFiles, stored.Get().InlineFiles), "20 20")
}

func TestARecordMayChangeAgainAfterACommit(t *testing.T) {
	k, record := txntest.New(t), &records.Counts{InlineFiles: 1}
	txntest.Abort(t, k, func(tx *txn.Tx) error {
		k.PutLater(tx, "key", record)
		tx.Commit()
		record.InlineFiles = 2
		k.PutLater(tx, "key", record)
		return nil
	})
	expect.Equal(t, "the stored value", get(t, k, "key"), string(records.Encode(&records.Counts{InlineFiles: 1})))
}

func TestAPrefetchedRecordIsUsedOnceAndOnlyIfItIsCurrent(t *testing.T) {
	k := txntest.New(t)
	set := func(n int64) {
		txntest.Do(t, k, func(tx *txn.Tx) error {
			k.Put(tx, "key", &records.Counts{InlineFiles: n})
			return nil
		})
	}
	set(1)
	for _, meanwhile := range []int64{1, 2} {
		var early *records.Counts
		expect.NoError(t, k.RunPrepared(t.Context(), func(tx *txn.Tx) {
			early = txn.Prefetch[records.Counts](k, tx, "key")
			set(meanwhile)
		}, func(tx *txn.Tx) error {
			first, err := txn.Fetch[records.Counts](k, tx, "key")
			second, _ := txn.Fetch[records.Counts](k, tx, "key")
			if first.InlineFiles != meanwhile || (first == early) != (meanwhile == 1) || first == second {
				t.Errorf("after a write of %d, got %v at %p and then %p, with %p prefetched", meanwhile, first, first, second, early)
			}
			return err
		}))
	}
}

// Each transfer moves one unit from a record to a cell, so any state that is stored has the same sum.
func TestTheStoreNeverShowsPartOfAnOperation(t *testing.T) {
	const workers, transfers = 8, 300
	k := txntest.New(t)
	total, _, err := txn.LoadCell(k, "total", new(records.Counts))
	expect.NoError(t, err)
	var all sync.WaitGroup
	for worker := range workers {
		all.Go(func() {
			key := fmt.Sprint("account", worker%3)
			prefetch := func(tx *txn.Tx) { txn.Prefetch[records.Counts](k, tx, key) }
			for range transfers {
				if err := k.RunPrepared(t.Context(), prefetch, func(tx *txn.Tx) error {
					total.Edit(tx).InlineFiles++
					account, err := txn.Fetch[records.Counts](k, tx, key)
					k.PutLater(tx, key, &records.Counts{InlineFiles: account.GetInlineFiles() - 1})
					return err
				}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	defer all.Wait()
	for moved := int64(0); moved < workers*transfers && !t.Failed(); time.Sleep(time.Millisecond) {
		var sum int64
		expect.NoError(t, k.Snapshot(func(key string, value []byte) bool {
			record := new(records.Counts)
			expect.NoError(t, records.Decode(key, value, record))
			if sum += record.InlineFiles; key == "total" {
				moved = record.InlineFiles
			}
			return true
		}))
		expect.Equal(t, "the sum", sum, 0)
	}
}
