package engine

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server"
)

// A restorable is a cluster whose metadata server can start again from a backup.
type restorable struct {
	Config
	t    *testing.T
	meta *server.Server
}

func startRestorable(t *testing.T) *restorable {
	c, keyFile := &restorable{t: t}, filepath.Join(t.TempDir(), "key")
	check(t, auth.Generate().Save(keyFile))
	c.Config = Config{Meta: "127.0.0.1:0", Key: must(auth.Load(keyFile)), Timeout: 20 * time.Second}
	c.startMeta("")
	io := must(server.StartIO(t.Context(), server.IOConfig{Dir: t.TempDir(), Listen: "127.0.0.1:0", Meta: c.Meta, KeyFile: keyFile}))
	t.Cleanup(func() { check(t, errors.Join(io.Close(), c.meta.Close())) })
	return c
}

func (c *restorable) startMeta(backup string) {
	c.meta = must(server.StartMeta(c.t.Context(), server.MetaConfig{Dir: c.t.TempDir(), Listen: c.Meta, KeyFile: c.Key.File(), Restore: backup}))
	c.Meta = c.meta.Addr()
}

// backUp returns a function that restores the backup, and waits until e has noticed.
func (c *restorable) backUp() (restore func(e *Engine)) {
	pool, file := rpc.NewPool(rpc.Endpoint{Addr: c.Meta, Key: c.Key, TLS: true}), must(os.Create(filepath.Join(c.t.TempDir(), "backup")))
	defer pool.Close()
	must(admin.Backup(c.t.Context(), pool, file))
	check(c.t, file.Close())
	return func(e *Engine) {
		before := e.Stats().Evictions
		check(c.t, c.meta.Close())
		c.startMeta(file.Name())
		for deadline := time.Now().Add(c.Timeout); e.Stats().Evictions == before; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				c.t.Fatal("the session has outlived the restore")
			}
		}
	}
}

func contentOf(t *testing.T, f *File) string {
	t.Helper()
	p := make([]byte, 100)
	n, err := f.Read(t.Context(), p, 0, 0)
	check(t, err)
	return string(p[:n])
}

func TestCarriesOnAfterARestore(t *testing.T) {
	c, ctx := startRestorable(t), t.Context()
	core, logs := observer.New(zap.WarnLevel)
	c.Log = zap.New(core)
	e := dial(t, c.Config)
	changed, untouched := create(t, e, "changed"), create(t, e, "untouched")
	for _, f := range []*File{changed, untouched} {
		must(f.Write(ctx, []byte("one\n"), 0, 0))
		check(t, f.Sync(ctx))
	}
	reader := must(e.Open(ctx, changed.Ino(), os.O_RDONLY))
	restore := c.backUp()

	for range 3 {
		must(changed.Write(ctx, []byte("second\n"), 0, 0))
		check(t, changed.Sync(ctx))
	}
	newer := create(t, e, "newer")
	check(t, e.Remove(ctx, Name{wire.RootIno, "untouched"}, false))
	must(e.ReadDir(ctx, wire.RootIno, 0))
	counters := func() (version, seq uint64) {
		e.mon.Lock()
		defer e.mon.Unlock()
		return reader.n.lease.Meta().Version, reader.n.lease.Seq()
	}
	// The second restore is of the same backup, so it starts from the same counters.
	for range 2 {
		oldVersion, oldSeq := counters()
		restore(e)
		if got := contentOf(t, reader); got != "one\n" {
			t.Errorf("read %q", got)
		}
		// A client of the first release would hang if either had gone back.
		if version, seq := counters(); version <= oldVersion || seq>>40 <= oldSeq>>40 {
			t.Errorf("the version went from %d to %d, and the seq from %x to %x", oldVersion, version, oldSeq, seq)
		}
		if names := must(e.ReadDir(ctx, wire.RootIno, 0)).Entries; len(names) != 2 || names[1].Name != "untouched" {
			t.Errorf("the root has %v", names)
		}
	}
	if _, err := changed.Write(ctx, []byte("third\n"), 7, 0); !errors.Is(err, errWentBack) {
		t.Errorf("a write after the lost ones gave %v", err)
	}
	if _, err := newer.Read(ctx, make([]byte, 1), 0, 0); !errors.Is(err, syscall.ESTALE) {
		t.Errorf("a file that the backup lacks gave %v", err)
	}
	if got := logs.FilterMessageSnippet("restored").Len(); got != 2 {
		t.Errorf("two restores were logged %d times", got)
	}
}

// A server of the first release leaves the versions as the backup has them, and one
// that was rolled back may even know the session.
func TestTakesAnInodeThatWentBack(t *testing.T) {
	config, ctx := startCluster(t), t.Context()
	config.Timeout = 10 * time.Second
	for name, keepsSession := range map[string]bool{"new session": false, "same session": true} {
		e := dial(t, config)
		f := create(t, e, name)
		must(f.Write(ctx, []byte("one\n"), 0, 0))
		check(t, f.Close(ctx))
		f = must(e.Open(ctx, f.Ino(), os.O_RDONLY))

		e.mon.Lock()
		known := f.n.lease.Meta()
		known.Version, known.Size = known.Version+5, 7
		f.n.data.DropContent()
		if !keepsSession {
			e.meta.Lose(e.meta.Current())
		}
		e.mon.Unlock()
		if got := contentOf(t, f); got != "one\n" {
			t.Errorf("%s: read %q", name, got)
		}
	}
}

func TestCallThatGetsNowhereEndsAndSparesTheServer(t *testing.T) {
	config, ctx := startCluster(t), t.Context()
	config.Timeout = 2 * time.Second
	e := dial(t, config)
	f := create(t, e, "f")
	check(t, f.Close(ctx))
	e.mon.Lock()
	check(t, f.n.lease.AwaitRelease(ctx))
	// No grant counts after a recall with so high a seq.
	f.n.lease.BeginRelease().Finish(&wire.Recall{Keep: wire.Lease_LEASE_HOLD, Seq: 1 << 62})
	e.mon.Unlock()
	before, _ := e.Messages()
	_, err := e.Open(ctx, f.Ino(), os.O_RDONLY)
	if after, _ := e.Messages(); !errors.Is(err, syscall.EIO) || after-before > 40 {
		t.Errorf("got %v after %d requests", err, after-before)
	}
}
