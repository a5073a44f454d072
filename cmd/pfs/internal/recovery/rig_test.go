package recovery_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/cmd/pfs/internal/quarantine"
	"github.com/pfs/pfs/cmd/pfs/internal/recovery"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A rig is a cluster of two I/O servers, whose folders a test changes while they are stopped.
type rig struct {
	*engine.Engine
	t       *testing.T
	key     auth.Key
	meta    string
	dirs    [2]string
	pools   [2]layout.Pool
	servers [2]*server.Server
	// old has the files of the objects that were set aside, by their names in a quarantine.
	old   map[string][]byte
	moves int64
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	keyFile := filepath.Join(t.TempDir(), "key")
	check(t, auth.Generate().Save(keyFile))
	meta := must(server.StartMeta(t.Context(), server.MetaConfig{Dir: t.TempDir(), Listen: "127.0.0.1:0", KeyFile: keyFile}))
	r := &rig{t: t, key: must(auth.Load(keyFile)), meta: meta.Addr(), dirs: [2]string{t.TempDir(), t.TempDir()}, old: map[string][]byte{}}
	r.start(0)
	r.start(1)
	r.Engine = must(engine.Dial(t.Context(), engine.Config{Meta: r.meta, Key: r.key}))
	t.Cleanup(func() {
		_ = r.Close()
		r.stop(0)
		r.stop(1)
		check(t, meta.Close())
	})
	return r
}

func (r *rig) start(i int) {
	r.servers[i] = must(server.StartIO(r.t.Context(), server.IOConfig{Dir: r.dirs[i], Listen: "127.0.0.1:0", Meta: r.meta, KeyFile: r.key.File(), Pool: r.pools[i]}))
}

func (r *rig) stop(i int) {
	if r.servers[i] != nil {
		check(r.t, r.servers[i].Close())
		r.servers[i] = nil
	}
}

const unit = 64 << 10

// create returns a file whose even stripe units are on the first server, and odd ones on the second.
func (r *rig) create(name string) *engine.File {
	l := &layout.Layout{StripeSize: unit, StripeCount: 2, Servers: []layout.ServerID{1, 2}, InlineSize: -1}
	attr := must(r.Create(r.t.Context(), engine.Name{Dir: wire.RootIno, Name: name}, engine.Spec{Mode: syscall.S_IFREG | 0o644, Layout: l}))
	return must(r.Open(r.t.Context(), attr.Ino, os.O_RDWR))
}

func (r *rig) write(f *engine.File, off int64, data []byte) {
	must(f.Write(r.t.Context(), data, off, 0))
	check(r.t, f.Sync(r.t.Context()))
}

func units(letters string) []byte {
	var data []byte
	for _, letter := range []byte(strings.ReplaceAll(letters, ".", "\x00")) {
		data = append(data, bytes.Repeat([]byte{letter}, unit)...)
	}
	return data
}

func (r *rig) objectFiles(i int) []string {
	return must(filepath.Glob(filepath.Join(r.dirs[i], "objects", "*", "*")))
}

// setAside notes a server's objects as they are now, for lose to put in its quarantine.
func (r *rig) setAside(i int) {
	r.stop(i)
	r.moves++
	for _, file := range r.objectFiles(i) {
		parts := strings.Split(filepath.Base(file), ".")
		parts[1] += fmt.Sprint(".", time.Now().Truncate(time.Hour).UnixNano()+r.moves)
		r.old[filepath.Join(r.dirs[i], "quarantine", filepath.Base(filepath.Dir(file)), strings.Join(parts, "."))] = must(os.ReadFile(file))
	}
	r.start(i)
}

// lose deletes a server's objects, and fills its quarantine with those that were set aside.
func (r *rig) lose(i int) {
	r.stop(i)
	for _, file := range r.objectFiles(i) {
		check(r.t, os.Remove(file))
	}
	for name, content := range r.old {
		if strings.HasPrefix(name, r.dirs[i]) {
			check(r.t, os.MkdirAll(filepath.Dir(name), 0o700))
			check(r.t, os.WriteFile(name, content, 0o600))
		}
	}
	r.start(i)
}

func (r *rig) survey() *quarantine.Survey {
	meta := rpc.NewPool(rpc.Endpoint{Addr: r.meta, Key: r.key, TLS: true})
	r.t.Cleanup(meta.Close)
	s := must(quarantine.Take(r.t.Context(), meta, rpc.Endpoint{Key: r.key}))
	r.t.Cleanup(s.Close)
	return s
}

func (r *rig) emptyTrash() {
	meta := rpc.NewPool(rpc.Endpoint{Addr: r.meta, Key: r.key, TLS: true})
	defer meta.Close()
	empty := &wire.Command{Kind: &wire.Command_Trash{Trash: &wire.TrashCommand{Action: &wire.TrashCommand_Empty{Empty: &wire.TrashEmpty{}}}}}
	check(r.t, admin.RunCommand(r.t.Context(), meta, wire.RootIno, empty, func(output io.Reader) error {
		_, err := io.Copy(io.Discard, output)
		return err
	}))
}

// recoverer has a session of its own, as the command does.
func (r *rig) recoverer() *recovery.Recoverer {
	e := must(engine.Dial(r.t.Context(), engine.Config{Meta: r.meta, Key: r.key}))
	r.t.Cleanup(func() { check(r.t, e.Close()) })
	return recovery.New(e, r.survey())
}

// wantCopy recovers a file to another, and returns the disk that this takes.
func (r *rig) wantCopy(f *engine.File, content []byte, older, missing recovery.Ranges) (used int64) {
	r.t.Helper()
	to := must(os.Create(filepath.Join(r.t.TempDir(), "new")))
	defer to.Close()
	r.wantReport(must(r.recoverer().Copy(r.t.Context(), f.Ino(), to)), older, missing)
	if got := must(os.ReadFile(to.Name())); !bytes.Equal(got, content) {
		r.t.Errorf("the copy has the wrong bytes: %d of them, for %d", len(got), len(content))
	}
	return must(to.Stat()).Sys().(*syscall.Stat_t).Blocks * 512
}

func (r *rig) wantReport(got *recovery.Report, older, missing recovery.Ranges) {
	r.t.Helper()
	if fmt.Sprint(got.Older, got.Missing) != fmt.Sprint(older, missing) {
		r.t.Errorf("older %v and missing %v, want %v and %v. Trouble: %v", got.Older, got.Missing, older, missing, got.Trouble)
	}
}

func (r *rig) wantContent(f *engine.File, content []byte, wantErr bool) {
	r.t.Helper()
	got := make([]byte, len(content)+1)
	if n, err := f.Read(r.t.Context(), got, 0, 0); !bytes.Equal(got[:n], content) || (err != nil) != wantErr {
		r.t.Errorf("read %d bytes that are not the %d wanted, or the error %v", n, len(content), err)
	}
}

func (r *rig) awaitEntries(count int) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); len(r.survey().Entries) != count; time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("the quarantine never had %d entries", count)
		}
	}
}

func inUnits(bounds ...int64) (set recovery.Ranges) {
	for i := 0; i < len(bounds); i += 2 {
		set = append(set, recovery.Range{Start: bounds[i] * unit, End: bounds[i+1] * unit})
	}
	return set
}
