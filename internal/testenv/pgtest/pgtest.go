// Package pgtest runs PostgreSQL for tests, on loopback ports of its own.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pfs/pfs/internal/testenv"
)

// nobody runs the servers when the tests are root's, since PostgreSQL refuses root.
const nobody = 65534

// T is the part of testing.TB that a pair needs.
type T interface {
	testenv.T
	Logf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// A Pair is a primary and its synchronous standby. Nothing of it outlives the test.
type Pair struct {
	Primary, Standby *Server
	// Password is that of the role pfs, which has no special rights. PassFile holds it.
	Password, PassFile string

	t         T
	fsync     string
	bin, dir  string
	databases int
}

// Start returns a pair whose commits reach both servers. Tests end processes and never cut the
// power, so neither syncs its disk.
func Start(t T) *Pair {
	t.Helper()
	return start(t, "off")
}

// StartSyncing is Start for a benchmark: each commit waits for the disks of both servers.
func StartSyncing(t T) *Pair {
	t.Helper()
	return start(t, "on")
}

func start(t T, fsync string) *Pair {
	t.Helper()
	p := &Pair{t: t, fsync: fsync, bin: findPrograms(t), Password: rand.Text()}
	var err error
	p.dir, err = os.MkdirTemp("", "pfs-postgres-")
	p.check(err)
	t.Cleanup(func() { os.RemoveAll(p.dir) })
	if os.Geteuid() == 0 {
		p.check(os.Chown(p.dir, nobody, nobody))
	}
	p.PassFile = filepath.Join(p.dir, "pgpass")
	p.check(os.WriteFile(p.PassFile, []byte("*:*:*:pfs:"+p.Password+"\n"), 0o600))
	p.check(os.WriteFile(filepath.Join(p.dir, "password"), []byte(p.Password), 0o644))
	p.Primary, p.Standby = p.newServer("primary"), p.newServer("standby")
	p.run(filepath.Join(p.bin, "initdb"), "--pgdata=primary", "--username=postgres", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale")
	p.run("cp", "-a", "primary", "standby")
	p.run("touch", "standby/standby.signal")
	// Unlike a setting on the command line, this one gives way to ALTER SYSTEM.
	p.run("sh", "-c", `echo "synchronous_standby_names = 'ANY 1 (*)'" >>primary/postgresql.conf`)
	p.Standby.settings = []string{
		fmt.Sprintf("primary_conninfo=host=127.0.0.1 port=%d user=postgres password=%s", p.Primary.port, p.Password),
		"wal_retrieve_retry_interval=100ms",
	}
	for _, s := range []*Server{p.Primary, p.Standby} {
		s.next = s.prepare()
		s.Start()
	}
	// This returns once the standby has it.
	p.Primary.Exec("postgres", fmt.Sprintf("CREATE ROLE pfs LOGIN PASSWORD '%s'", p.Password))
	return p
}

// AddStandby returns one more standby of the primary, once that is streaming.
func (p *Pair) AddStandby() *Server {
	p.t.Helper()
	s := p.newServer("second")
	source := fmt.Sprintf("postgres://postgres:%s@%s", p.Password, p.Primary.Addr())
	p.run(filepath.Join(p.bin, "pg_basebackup"), "--dbname", source, "--pgdata", s.name, "--checkpoint=fast", "--no-sync", "--no-manifest", "--write-recovery-conf")
	s.next = s.prepare()
	s.Start()
	for deadline := time.Now().Add(time.Minute); p.Primary.Query("postgres", `SELECT count(*)::text FROM pg_stat_replication WHERE state = 'streaming'`) != "2"; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("the second standby did not begin to stream")
		}
	}
	return s
}

// Need ends the test if PostgreSQL is not installed.
func Need(t T) { findPrograms(t) }

// findPrograms takes the folder that PFS_TEST_POSTGRES names. Otherwise it looks where Debian
// keeps the server, which is not on the PATH.
func findPrograms(t T) string {
	if dir := os.Getenv("PFS_TEST_POSTGRES"); dir != "" {
		return dir
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	return filepath.Dir(testenv.Program(t, "initdb"))
}

// NewDatabase makes an empty database that belongs to the role pfs, and returns its name.
func (p *Pair) NewDatabase() string {
	p.t.Helper()
	p.databases++
	name := fmt.Sprint("pfs", p.databases)
	p.Primary.Exec("postgres", "CREATE DATABASE "+name+" OWNER pfs")
	// A client tries the standby first, and gives up if that has yet to replay this.
	for deadline := time.Now().Add(time.Minute); p.Standby.with(name, ping) != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("the database %s did not reach the standby", name)
		}
	}
	return name
}

func ping(ctx context.Context, c *pgx.Conn) error { return c.Ping(ctx) }

// URL names a database on both servers, the standby first.
func (p *Pair) URL(database string) string {
	return fmt.Sprintf("postgres://pfs@%s,%s/%s?sslmode=disable&passfile=%s", p.Standby.Addr(), p.Primary.Addr(), database, p.PassFile)
}

// URLThrough names a database on the one server that a link leads to.
func (p *Pair) URLThrough(link *Link, database string) string {
	return fmt.Sprintf("postgres://pfs@%s/%s?sslmode=disable&passfile=%s", link.Addr, database, p.PassFile)
}

// Promote makes the standby a primary, which has no standby.
func (p *Pair) Promote() {
	p.t.Helper()
	if p.Standby.Query("postgres", "SELECT pg_promote()::text") != "true" {
		p.t.Fatalf("the standby was not promoted")
	}
}

// Exec runs a statement as the superuser.
func (s *Server) Exec(database, sql string) {
	s.pair.t.Helper()
	s.pair.check(s.with(database, func(ctx context.Context, c *pgx.Conn) error {
		_, err := c.Exec(ctx, sql)
		return err
	}))
}

// Query is Exec for a statement that returns one text.
func (s *Server) Query(database, sql string) (text string) {
	s.pair.t.Helper()
	s.pair.check(s.with(database, func(ctx context.Context, c *pgx.Conn) error { return c.QueryRow(ctx, sql).Scan(&text) }))
	return text
}

func (s *Server) with(database string, work func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	c, err := pgx.Connect(ctx, fmt.Sprintf("postgres://postgres:%s@%s/%s?sslmode=disable", s.pair.Password, s.Addr(), database))
	if err != nil {
		return err
	}
	return errors.Join(work(ctx, c), c.Close(ctx))
}

func (p *Pair) run(args ...string) {
	p.t.Helper()
	if out, err := p.command(args...).CombinedOutput(); err != nil {
		p.t.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

func (p *Pair) command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = p.dir, []string{"PATH=" + os.Getenv("PATH")}, unprivileged()
	return cmd
}

func (p *Pair) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("%v", err)
	}
}
