package formats

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/pgtest"
	"github.com/pfs/pfs/server"
	"github.com/pfs/pfs/test/internal/cluster"
)

var write = flag.String("write", "", "add fixtures of this name to testdata")

var check = expect.NoError

// config keeps short the wait for a fixture's session, whose client never returns.
var config = cluster.Config{Servers: 2, SessionTimeout: 4 * time.Second}

func TestMain(m *testing.M) {
	testenv.Overlap(4)
	os.Exit(m.Run())
}

// start launches all before it waits, since a restored cluster serves only once all have reported.
func start(c *cluster.Cluster, metaFlags ...string) {
	c.Meta.Args = append(c.Meta.Args, metaFlags...)
	c.Meta.Start()
	for _, s := range c.IO {
		s.Launch()
	}
	for _, s := range c.IO {
		s.AwaitReady()
	}
}

// newDatabase returns a URL that PostgreSQL's own programs take too.
func newDatabase(t *testing.T) string {
	pair := pgtest.Start(t)
	return pair.URL(pair.NewDatabase()) + "&target_session_attrs=read-write"
}

// useEmbedded runs the embedded cluster of the sandbox for as long as use does.
func useEmbedded(t *testing.T, s *cluster.Sandbox, use func(*testing.T, *client.Client)) {
	e, err := server.StartEmbedded(t.Context(), server.EmbeddedConfig{Dir: s.Path("embedded"), Listen: "127.0.0.1:0"})
	check(t, err)
	defer func() { check(t, e.Close()) }()
	c, err := client.Dial(t.Context(), e.Addr(), client.WithKeyFile(e.KeyFile()))
	check(t, err)
	defer func() { check(t, c.Close()) }()
	use(t, c)
}

func TestWriteFixtures(t *testing.T) {
	if *write == "" {
		t.Skip("this makes fixtures, when asked to with -write")
	}
	save := func(s *cluster.Sandbox, kind string, names ...string) {
		archive, err := filepath.Abs(filepath.Join("testdata", kind, *write+".tar.gz"))
		check(t, err)
		_, err = os.Stat(archive)
		expect.Error(t, "a fixture is never replaced", err, os.ErrNotExist)
		s.Run(slices.Concat([]string{"tar", "--sparse", "--owner=0", "--group=0", "--numeric-owner", "--exclude=ballast", "-czf", archive}, names)...)
	}
	folders := []string{"cluster.key", "user.key", "revoked.key", "backup", "meta", "io1", "io2"}

	c := cluster.Start(t, config)
	makeHistory(t, c)
	save(c.Sandbox, "pebble", append(folders, "older")...)

	c, url := cluster.New(t, config), newDatabase(t)
	c.Meta.Args = append(c.Meta.Args, "--store", url)
	c.Meta.Start()
	c.IO[0].Start()
	c.IO[1].Start()
	makeHistory(t, c)
	c.Run(testenv.Program(t, "pg_dump"), "--no-owner", "--file=dump.sql", url)
	save(c.Sandbox, "postgres", append(folders, "dump.sql")...)

	s := cluster.NewSandbox(t)
	useEmbedded(t, s, func(t *testing.T, c *client.Client) {
		writeContent(t, c)
		writeMinimum(t, c)
		writeScratch(t, c)
		writeAttributes(t, c)
	})
	save(s, "embedded", "embedded")
}

// forEach is forEachOn for the kinds that have two I/O servers, or bring their own.
func forEach(t *testing.T, kind string, test func(*testing.T, *cluster.Cluster)) {
	forEachOn(t, kind, func(t *testing.T) *cluster.Cluster {
		c := cluster.New(t, config)
		if hasFormat2(t) {
			nameHosts(c)
		}
		return c
	}, test)
}

// forEachOn runs test on a copy of each fixture of a kind. No server has been started.
func forEachOn(t *testing.T, kind string, newCluster func(*testing.T) *cluster.Cluster, test func(*testing.T, *cluster.Cluster)) {
	t.Parallel()
	archives, err := filepath.Glob(filepath.Join("testdata", kind, "*.tar.gz"))
	if check(t, err); len(archives) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			t.Parallel()
			archive, err := filepath.Abs(archive)
			check(t, err)
			c := newCluster(t)
			c.Run("tar", "--no-same-owner", "-xzf", archive)
			test(t, c)
		})
	}
}

func TestFoldersOpen(t *testing.T) {
	forEach(t, "pebble", func(t *testing.T, c *cluster.Cluster) {
		start(c)
		wantHistory(t, c)
	})
}

func TestBackupsRestore(t *testing.T) {
	forEach(t, "pebble", func(t *testing.T, c *cluster.Cluster) {
		check(t, os.RemoveAll(c.Meta.Dir))
		start(c, "--restore", "backup")
		wantHistory(t, c, "--repair") // a restore keeps the files that had no name, for fsck to place
	})
}

func TestDatabasesOpen(t *testing.T) {
	forEach(t, "postgres", func(t *testing.T, c *cluster.Cluster) {
		url := newDatabase(t)
		c.Run(testenv.Program(t, "psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file=dump.sql", url)
		start(c, "--store", url)
		wantHistory(t, c)
	})
}

func TestEmbeddedClustersOpen(t *testing.T) {
	forEach(t, "embedded", func(t *testing.T, c *cluster.Cluster) {
		useEmbedded(t, c.Sandbox, func(t *testing.T, c *client.Client) {
			if wantContent(t, c); hasFormat2(t) {
				wantMinimum(t, c)
				wantScratch(t, c)
				wantAttributes(t, c)
			}
		})
	})
}
