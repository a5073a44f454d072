package postgres

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/pfs/pfs/internal/testenv/pgtest"
	"github.com/pfs/pfs/server/internal/meta/store"
)

// A term with the long lease does not beat by itself during a test.
const long, short = 10 * time.Minute, 2 * time.Second

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func take(t *testing.T, url string, lease time.Duration) (*Term, *observer.ObservedLogs) {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	db, err := Open(url, lease, zap.New(core))
	check(t, err)
	t.Cleanup(db.Close)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	term, err := db.Take(ctx)
	if err != nil {
		t.Fatal(err, logs.All())
	}
	t.Cleanup(func() { term.Close() })
	return term, logs
}

func put(term *Term, value string) error {
	return term.Apply([]store.Write{{Key: "k", Value: []byte(value)}}, func() {})
}

func wantValue(t *testing.T, term *Term, want string) {
	t.Helper()
	if got, err := term.Get("k"); string(got) != want || err != nil {
		t.Fatalf("the value is %q, %v; want %q", got, err, want)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for began := time.Now(); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatal("waited a minute for", what)
		}
	}
}

func TestFences(t *testing.T) {
	t.Parallel()
	pair := pgtest.Start(t)
	name := pair.NewDatabase()
	url := pair.URL(name)
	calls := map[string]func(*Term) error{
		"Apply": func(term *Term) error {
			return term.Apply([]store.Write{{Key: "k"}, {Key: "new", Value: []byte{1}}}, func() {})
		},
		"GetAll": func(term *Term) error { _, err := term.GetAll([]string{"k", "l"}); return err },
		"Get":    func(term *Term) error { _, err := term.Get("k"); return err },
		"Scan":   func(term *Term) error { return term.Scan("a", "z", func(string, []byte) bool { panic("visited") }) },
	}
	for event, sql := range map[string]string{
		"another holder": `UPDATE pfs_term SET holder = 'rival', lease = '0'`,
		"a lost commit":  `UPDATE pfs_term SET beat = beat - 1`,
	} {
		for call, try := range calls {
			term, _ := take(t, url, long)
			check(t, put(term, "kept"))
			pair.Primary.Exec(name, sql)
			if err := try(term); !errors.Is(err, errFenced) || term.Held() == nil {
				t.Errorf("after %s, %s gives %v, and Held %v", event, call, err, term.Held())
			}
			check(t, term.Close())
			if got := pair.Primary.Query(name, `SELECT string_agg(encode(key || value, 'escape'), ',') FROM pfs_records`); got != "kkept" {
				t.Errorf("after %s and %s the records are %q", event, call, got)
			}
		}
	}

	term, logs := take(t, url, long)
	check(t, errors.Join(put(term, "first"), put(term, "second")))
	deleted, keys, values := columns([]store.Write{{Key: "k", Value: []byte("first")}})
	if _, err := term.host.commit(t.Context(), applyWrites, term.holder, 0, 1, deleted, keys, values); !errors.Is(err, errFenced) {
		t.Errorf("an attempt that arrives late gives %v", err)
	}
	wantValue(t, term, "second")
	if logs.Len() > 0 {
		t.Errorf("a healthy database is warned of: %v", logs.All())
	}

	pair.Primary.Exec(name, `SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE application_name = 'pfsd'`)
	check(t, put(term, "third"))
	wantValue(t, term, "third")

	term.until.Store(int64(uptime()))
	if err := put(term, "late"); !errors.Is(err, errLapsed) {
		t.Errorf("past its lease, a term that nobody has replaced commits with %v", err)
	}
}

func TestRivalWaitsForTheLease(t *testing.T) {
	t.Parallel()
	pair := pgtest.Start(t)
	url := pair.URL(pair.NewDatabase())
	old, _ := take(t, url, short)
	check(t, put(old, "old"))
	// The holder stalls: it neither beats nor releases. The rival's own lease does not count.
	old.mu.Lock()
	rival, err := Open(url, short/2, zap.NewNop())
	check(t, err)
	defer rival.Close()
	term, err := rival.Take(t.Context())
	left := old.left()
	old.mu.Unlock()
	check(t, err)
	defer term.Close()
	if left > 0 || put(old, "late") == nil {
		t.Errorf("a term began with %v of the last one left", left)
	}
}

func TestCommitWaitsForTheStandby(t *testing.T) {
	t.Parallel()
	pair := pgtest.Start(t)
	name := pair.NewDatabase()
	pair.Primary.Exec(name, "ALTER DATABASE "+name+" SET synchronous_commit = off")
	term, logs := take(t, pair.URL(name), long)
	pair.Standby.Crash()
	done := make(chan error, 1)
	go func() { done <- put(term, "safe") }()
	const waiters = ` FROM pg_stat_activity WHERE application_name = 'pfsd' AND wait_event = 'SyncRep'`
	waiting := func() bool { return len(done) > 0 || pair.Primary.Query(name, `SELECT count(*)::text`+waiters) == "1" }
	await(t, "the commit to wait", waiting)
	pair.Primary.Exec(name, `SELECT pg_cancel_backend(pid)`+waiters)
	await(t, "another attempt", func() bool { return len(done) > 0 || logs.Len() > 0 && waiting() })
	if len(done) > 0 {
		t.Fatalf("Apply returned %v with the standby away", <-done)
	}
	pair.Standby.Start()
	check(t, <-done)

	pair.Primary.Crash()
	pair.Promote()
	pair.Standby.Exec(name, `UPDATE pfs_term SET lease = '0'`)
	next, logs := take(t, pair.URL(name), long)
	wantValue(t, next, "safe")
	if logs.FilterMessageSnippet("no synchronous standby").Len() != 1 {
		t.Errorf("a lone database is not warned of once: %v", logs.All())
	}
}

func TestURLs(t *testing.T) {
	for typed, want := range map[string]string{
		"postgres://pfs:sesame@db/pfs":            "holds a password",
		"postgres://pfs:ses/ame?@db/pfs":          "holds a password",
		"postgres://db/pfs?password=sesame":       "holds a password",
		"postgres://db/pfs?a=b&%70assword=sesame": "holds a password",
		"postgres://db/pfs?sslpassword=sesame":    "holds a password",
		"host=db password=sesame":                 "must be a PostgreSQL URL",
		"mysql://pfs:sesame@db/pfs":               "must be a PostgreSQL URL",
		"postgres://pfs:sesame/pfs":               "invalid port",
	} {
		if _, err := parseStore(typed); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s gives %v, want %q and no password", typed, err, want)
		}
	}
	hosts, err := parseStore(" PostgreSQL://pfs@db1:5433,db2:5434/names?sslmode=prefer\r\n")
	check(t, err)
	if len(hosts) != 2 || hosts[1].ConnConfig.Host != "db2" || hosts[1].ConnConfig.Port != 5434 || len(hosts[1].ConnConfig.Fallbacks) != 1 {
		t.Errorf("the URL gives the hosts %+v", hosts)
	}
}
