// Package formats holds every later version to what earlier ones have stored.
package formats

import (
	"bytes"
	"flag"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

var write = flag.String("write", "", "make a new fixture of this name in testdata; never replace a released one")

// The fixtures hold these, so they must stay as they are.
var (
	noise = func() []byte {
		b := make([]byte, 40_000)
		_, _ = rand.NewChaCha8([32]byte{}).Read(b)
		return b
	}()
	when  = time.Unix(1_600_000_000, 123_456_789)
	files = map[string]struct {
		layout layout.Layout
		data   []byte
	}{
		"/d/inline":    {layout.Layout{}, noise[:100]},
		"/d/latin\xe9": {layout.Layout{}, nil},
		"/d/striped":   {layout.Layout{StripeSize: 4096}, noise},
		"/d/copies":    {layout.Layout{StripeSize: 8192, Copies: 2}, noise[:20_000]},
		"/d/strips":    {layout.Layout{Strips: []layout.Strip{{Object: 1, Size: 100}, {Object: 0, Size: 7000}}}, noise[:17_000]},
	}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start runs a cluster on the folders meta, io1 and io2 of the sandbox.
func start(t *testing.T, s *cluster.Sandbox, metaFlags ...string) (addr string, daemons []*cluster.Process) {
	addr, key := s.FreeAddr(), s.Path("cluster.key")
	meta := append([]string{"pfsd", "meta", "--dir", s.Path("meta"), "--listen", addr, "--key", key}, metaFlags...)
	daemons = append(daemons, s.Daemon("meta", cluster.Serving, meta...))
	for _, name := range []string{"io1", "io2"} {
		daemons = append(daemons, s.Daemon(name, cluster.Serving,
			"pfsd", "io", "--dir", s.Path(name), "--listen", s.FreeAddr(), "--meta", addr, "--key", key, "--failure-domain", name))
	}
	for _, d := range daemons {
		d.Launch()
	}
	for _, d := range daemons {
		d.AwaitReady()
	}
	return addr, daemons
}

func dial(t *testing.T, addr, keyFile string) *client.Client {
	c, err := client.Dial(t.Context(), addr, client.WithKeyFile(keyFile))
	must(t, err)
	return c
}

func TestWriteFixture(t *testing.T) {
	if *write == "" {
		t.Skip("this makes a fixture, when asked to with -write")
	}
	s, ctx := cluster.NewSandbox(t), t.Context()
	s.Run("pfs", "keygen", "cluster.key")
	s.Run("pfs", "key", "issue", "--key", "cluster.key", "--user", "1001", "--groups", "1001", "user.key")
	addr, daemons := start(t, s)
	c := dial(t, addr, s.Path("cluster.key"))
	must(t, c.Mkdir(ctx, "/d", 0o755))
	for name, f := range files {
		must(t, c.WriteFile(ctx, name, append(bytes.Clone(f.data), "cut off"...), 0o644, client.WithLayout(f.layout)))
		must(t, c.Truncate(ctx, name, int64(len(f.data))))
		must(t, c.SetXattr(ctx, name, "user.name", []byte(name)))
		must(t, c.Chtimes(ctx, name, when, when))
	}
	must(t, c.Link(ctx, "/d/striped", "/hard"))
	must(t, c.Symlink(ctx, "d/inline", "/soft"))
	must(t, c.SetLayout(ctx, "/d", layout.Layout{StripeSize: 4 << 20}))
	must(t, c.Close())
	s.Run("pfs", "backup", "--meta", addr, "--key", "cluster.key", "backup")
	// A kill leaves a log to replay. To an I/O server on another machine it would
	// look like a power cut.
	daemons[0].Kill()
	for _, d := range daemons[1:] {
		d.Stop()
	}
	archive, err := filepath.Abs(filepath.Join("testdata", *write+".tar.gz"))
	must(t, err)
	s.Run("tar", "--sparse", "--owner=0", "--group=0", "--numeric-owner", "--exclude=ballast", "-czf", archive, "cluster.key", "user.key", "backup", "meta", "io1", "io2")
}

func TestFixturesOpen(t *testing.T) {
	archives, err := filepath.Glob("testdata/*.tar.gz")
	if must(t, err); len(archives) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, archive := range archives {
		archive, err := filepath.Abs(archive)
		must(t, err)
		for _, from := range []string{"folders", "backup"} {
			t.Run(filepath.Base(archive)+"/"+from, func(t *testing.T) {
				t.Parallel()
				s := cluster.NewSandbox(t)
				s.Run("tar", "--no-same-owner", "-xzf", archive)
				var flags []string
				if from == "backup" {
					must(t, os.RemoveAll(s.Path("meta")))
					flags = []string{"--restore", s.Path("backup")}
				}
				addr, _ := start(t, s, flags...)
				check(t, dial(t, addr, s.Path("user.key")))
				s.Run("pfs", "scrub", "--meta", addr, "--key", "cluster.key")
			})
		}
	}
}

func check(t *testing.T, c *client.Client) {
	ctx := t.Context()
	for name, f := range files {
		data, err := c.ReadFile(ctx, name)
		must(t, err)
		info, err := c.Stat(ctx, name)
		must(t, err)
		xattr, err := c.GetXattr(ctx, name, "user.name")
		must(t, err)
		l, err := c.Layout(ctx, name)
		must(t, err)
		if !bytes.Equal(data, f.data) || !info.ModTime().Equal(when) || info.Mode() != 0o644 || string(xattr) != name || f.layout.Over(l).String() != l.String() {
			t.Errorf("%q has %d bytes, xattr %q and layout %v: %s", name, len(data), xattr, l, fs.FormatFileInfo(info))
		}
	}
	for link, name := range map[string]string{"/hard": "/d/striped", "/soft": "/d/inline"} {
		if data, err := c.ReadFile(ctx, link); err != nil || !bytes.Equal(data, files[name].data) {
			t.Errorf("%s gives %d bytes and %v", link, len(data), err)
		}
	}
	entries, err := c.ReadDir(ctx, "/d")
	must(t, err)
	if l, err := c.Layout(ctx, "/d"); err != nil || l.StripeSize != 4<<20 || len(entries) != len(files) {
		t.Errorf("the folder has %d entries and layout %v: %v", len(entries), l, err)
	}
	must(t, c.Close())
}
