package postgres

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/pgtest"
	"github.com/pfs/pfs/server/internal/meta/store"
)

var seed = flag.Uint64("seed", rand.Uint64(), "seed of the random tests")

// scanKeys is enough for three pages.
const scanKeys = 3000

func scanKey(i int) string { return fmt.Sprintf("k%05d", i) }

func fill(term *Term, value string) error {
	writes := make([]store.Write, scanKeys)
	for i := range writes {
		writes[i] = store.Write{Key: scanKey(i), Value: []byte(value)}
	}
	return term.Apply(writes, nil)
}

// scanOld fills the store, and scans it. Once the scan has begun it calls during.
func scanOld(t *testing.T, term *Term, during func()) error {
	t.Helper()
	check(t, fill(term, "old"))
	seen := 0
	err := term.Scan("k", "l", func(key string, value []byte) bool {
		if key != scanKey(seen) || string(value) != "old" {
			t.Fatalf("record %d of the scan is %s=%s", seen, key, value)
		}
		if seen++; seen == 1 {
			during()
		}
		return true
	})
	if err == nil && seen != scanKeys {
		t.Errorf("the scan saw %d keys of %d", seen, scanKeys)
	}
	return err
}

func TestScans(t *testing.T) {
	pair := pgtest.Start(t)
	for name, test := range map[string]func(*testing.T, *pgtest.Pair, string){
		"no transaction stays open": testScanHoldsNothing, "broken connections": testScanOutlivesConnections,
		"no connections": testScanFailsAlone, "no room": testScanWithoutRoom, "timeouts": testSiteTimeouts,
		"model": testScanAgainstModel, "beside commits": testScanBesideCommits,
	} {
		t.Run(name, func(t *testing.T) { test(t, pair, pair.NewDatabase()) })
	}
}

// An open snapshot keeps every later version of the row in pfs_term, and each commit reads them all.
func testScanHoldsNothing(t *testing.T, pair *pgtest.Pair, name string) {
	term, _ := take(t, pair.URL(name), long)
	check(t, scanOld(t, term, func() {
		check(t, fill(term, "new"))
		const open = `SELECT count(*)::text FROM pg_stat_activity WHERE application_name = 'pfsd' AND (backend_xmin IS NOT NULL OR xact_start IS NOT NULL)`
		expect.Equal(t, "the open transactions while a scan waits", pair.Primary.Query(name, open), "0")
	}))
}

func testScanOutlivesConnections(t *testing.T, pair *pgtest.Pair, name string) {
	link := pair.Primary.NewLink()
	term, _ := take(t, pair.URLThrough(link, name), long)
	check(t, scanOld(t, term, func() {
		// The commit takes effect, its reply is lost, and it is sent again.
		check(t, term.Apply([]store.Write{{Key: scanKey(scanKeys - 1), Value: []byte("saved")}}, nil))
		link.CutReplies()
		done := make(chan error)
		go func() { done <- term.Apply([]store.Write{{Key: scanKey(scanKeys - 1)}}, nil) }()
		await(t, "the commit", func() bool {
			return pair.Primary.Query(name, `SELECT count(*)::text FROM pfs_records`) == fmt.Sprint(scanKeys-1)
		})
		link.Reset()
		link.Repair()
		check(t, errors.Join(<-done, fill(term, "new")))
		link.Reset()
	}))
	check(t, term.Held())
}

func testScanFailsAlone(t *testing.T, pair *pgtest.Pair, name string) {
	term, _ := take(t, pair.URL(name), long)
	term.patience = short / 10
	err := scanOld(t, term, func() {
		pair.Primary.Exec("postgres", "ALTER DATABASE "+name+" CONNECTION LIMIT 0")
		term.host.readers.Reset()
	})
	expect.Error(t, "a scan without a connection", err, store.ErrScanFailed)
	check(t, put(term, "still active"))
}

func testScanWithoutRoom(t *testing.T, pair *pgtest.Pair, name string) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	term, _ := take(t, pair.URL(name), long)
	term.snapshots.memory = 1000
	err := scanOld(t, term, func() { check(t, fill(term, "new")) })
	expect.Error(t, "a scan that can't keep old values", err, store.ErrScanFailed)
	check(t, put(term, "still active"))
}

func testSiteTimeouts(t *testing.T, pair *pgtest.Pair, name string) {
	const timeouts = ` FROM pg_settings WHERE name LIKE '%\_timeout' AND context = 'user' AND name NOT SIMILAR TO '(tcp|wal)%'`
	names := strings.Fields(pair.Primary.Query(name, `SELECT string_agg(name, ' ')`+timeouts))
	t.Log("this PostgreSQL has", names)
	for _, timeout := range names {
		pair.Primary.Exec(name, fmt.Sprintf("ALTER ROLE pfs IN DATABASE %s SET %s = '500ms'", name, timeout))
	}
	term, _ := take(t, pair.URL(name), long)
	term.patience = short
	check(t, scanOld(t, term, func() {
		// A commit runs, and a connection is idle, for longer than any of them.
		pair.Primary.Exec(name, `
			CREATE FUNCTION nap() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN NULL; END';
			CREATE TRIGGER slow AFTER INSERT ON pfs_records FOR EACH ROW EXECUTE FUNCTION nap()`)
		check(t, put(term, "patient"))
	}))
	var left string
	check(t, term.host.readers.QueryRow(t.Context(), `SELECT coalesce(string_agg(name, ' '), '')`+timeouts+` AND setting <> '0'`).Scan(&left))
	expect.Equal(t, "the timeouts that still hold", left, "")
}

// Scans begin inside each other, and random commits come between their records.
func testScanAgainstModel(t *testing.T, pair *pgtest.Pair, name string) {
	t.Log("seed", *seed)
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	r, model := rand.New(rand.NewPCG(*seed, 0)), map[string][]byte{}
	term, _ := take(t, pair.URL(name), long)
	term.snapshots.memory = 40 << 10
	commit := func(count int) {
		writes := make([]store.Write, count)
		for i := range writes {
			w := store.Write{Key: scanKey(r.IntN(scanKeys)), Value: [][]byte{nil, {}, fmt.Append(nil, r.Uint64())}[r.IntN(3)]}
			if writes[i], model[w.Key] = w, w.Value; w.Value == nil {
				delete(model, w.Key)
			}
		}
		check(t, term.Apply(writes, nil))
	}
	commit(2 * scanKeys)
	var scan func(depth int)
	scan = func(depth int) {
		from, to, then := scanKey(r.IntN(scanKeys/4)), scanKey(scanKeys-r.IntN(scanKeys/4)), maps.Clone(model)
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(then)), func(k string) bool { return k < from || k >= to })
		var got []string
		check(t, term.Scan(from, to, func(key string, value []byte) bool {
			if got = append(got, key); !bytes.Equal(value, then[key]) || value == nil {
				t.Fatalf("%s is %#v, and was %#v", key, value, then[key])
			}
			if r.IntN(100) == 0 {
				commit(r.IntN(300))
			}
			if len(got) == 100 && depth > 0 {
				scan(depth - 1)
			}
			return true
		}))
		if !slices.Equal(got, want) {
			t.Fatalf("a scan visits %d keys that are not the %d that there were", len(got), len(want))
		}
	}
	scan(2)
	if left, err := os.ReadDir(temp); len(left) > 0 || len(term.snapshots.list) > 0 || err != nil {
		t.Errorf("the scans left the files %v, %v, and %d snapshots", left, err, len(term.snapshots.list))
	}
}

func testScanBesideCommits(t *testing.T, pair *pgtest.Pair, name string) {
	term, _ := take(t, pair.URL(name), long)
	check(t, fill(term, "first"))
	var scanners sync.WaitGroup
	stop := make(chan struct{})
	defer scanners.Wait()
	defer close(stop)
	for range 2 {
		scanners.Go(func() {
			for {
				counts := map[string]int{}
				err := term.Scan("k", "l", func(_ string, value []byte) bool { counts[string(value)]++; return true })
				if err != nil || !slices.Equal(slices.Collect(maps.Values(counts)), []int{scanKeys}) {
					t.Errorf("a scan saw the values %v, and %v", counts, err)
				}
				select {
				case <-stop:
					return
				default:
				}
			}
		})
	}
	for round := range 6 {
		check(t, fill(term, fmt.Sprint(round)))
	}
}
