package server_test

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server"
)

const freePort = "127.0.0.1:0"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func wantMissing(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s was left behind (%v)", path, err)
	}
}

func newKeyFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "key")
	check(t, auth.Generate().Save(path))
	return path
}

func startMeta(t *testing.T, keyFile string) *server.Server {
	s, err := server.StartMeta(t.Context(), server.MetaConfig{Dir: t.TempDir(), Listen: freePort, KeyFile: keyFile})
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func status(t *testing.T, addr, keyFile string) *wire.StatusReply {
	t.Helper()
	key, err := auth.Load(keyFile)
	check(t, err)
	p := rpc.NewPool(rpc.Endpoint{Addr: addr, Key: key})
	defer p.Close()
	reply, err := rpc.Call(t.Context(), p, wire.Status, &wire.Empty{})
	check(t, err)
	return reply
}

func TestEmbeddedClusterIsReadyAndComesBack(t *testing.T) {
	config := server.EmbeddedConfig{Dir: filepath.Join(t.TempDir(), "pfs"), Listen: freePort}
	var runs [2][]string
	for i := range runs {
		e, err := server.StartEmbedded(t.Context(), config)
		check(t, err)
		key, err := auth.Load(e.KeyFile())
		check(t, err)
		st := status(t, e.Addr(), e.KeyFile())
		for _, s := range st.Servers {
			p := rpc.NewPool(rpc.Endpoint{Addr: s.Server.Addr, Key: key, Want: rpc.Identity{Cluster: st.Cluster, Server: s.Server.Id}})
			if _, _, err := p.Connect(t.Context()); err != nil || !s.Up {
				t.Errorf("%v is not serving: %v", s, err)
			}
			p.Close()
			runs[i] = append(runs[i], st.Cluster+" "+s.Server.Folder)
		}
		_, err = server.StartEmbedded(t.Context(), config)
		wantError(t, err, "in use by another pfs process")
		check(t, e.Close())
	}
	if len(runs[0]) != 4 || !slices.Equal(runs[0], runs[1]) {
		t.Errorf("servers %v came back as %v", runs[0], runs[1])
	}
}

func TestEmbeddedClusterRefusesToReplaceALostFolder(t *testing.T) {
	config := server.EmbeddedConfig{Dir: t.TempDir(), Listen: freePort}
	startAndStop := func() error {
		e, err := server.StartEmbedded(t.Context(), config)
		if err != nil {
			return err
		}
		return e.Close()
	}
	check(t, startAndStop())
	for _, name := range []string{"meta", "io3"} {
		path, away := filepath.Join(config.Dir, name), filepath.Join(t.TempDir(), name)
		check(t, os.Rename(path, away))
		wantError(t, startAndStop(), path+" is missing")
		wantMissing(t, path)
		check(t, os.Rename(away, path))
	}
	check(t, startAndStop())
}

func TestRefusedStartLeavesNoFolder(t *testing.T) {
	ctx, key, dir := t.Context(), newKeyFile(t), filepath.Join(t.TempDir(), "data")
	meta := startMeta(t, key).Addr()
	refused := func(err error, text string) {
		t.Helper()
		wantError(t, err, text)
		wantMissing(t, dir)
	}
	_, err := server.StartMeta(t.Context(), server.MetaConfig{Dir: dir, Listen: meta, KeyFile: key})
	refused(err, "already in use")
	_, err = server.StartEmbedded(ctx, server.EmbeddedConfig{Dir: dir, Listen: meta})
	refused(err, "already in use")
	for text, change := range map[string]func(*server.IOConfig){
		"already in use":      func(c *server.IOConfig) { c.Listen = meta },
		"has another key":     func(c *server.IOConfig) { c.KeyFile = newKeyFile(t) },
		"no such file":        func(c *server.IOConfig) { c.KeyFile += ".none" },
		"clients cannot dial": func(c *server.IOConfig) { c.Advertise = "0.0.0.0" },
		"77":                  func(c *server.IOConfig) { c.Replace = 77 },
	} {
		config := server.IOConfig{Dir: dir, Listen: freePort, Meta: meta, KeyFile: key}
		change(&config)
		_, err = server.StartIO(ctx, config)
		refused(err, text)
	}
}

func TestAdvertisedHostGetsTheListeningPort(t *testing.T) {
	key := newKeyFile(t)
	meta := startMeta(t, key).Addr()
	s, err := server.StartIO(t.Context(), server.IOConfig{
		Dir: t.TempDir(), Listen: freePort, Meta: meta, KeyFile: key, Advertise: "localhost", FailureDomain: "rack1",
	})
	check(t, err)
	defer s.Close()
	_, port, err := net.SplitHostPort(s.Addr())
	check(t, err)
	if got := status(t, meta, key).Servers[0].Server; got.Addr != "localhost:"+port || got.Domain != "rack1" {
		t.Errorf("listens on %s, and registered as %v", s.Addr(), got)
	}
}

func TestWaitForTheMetadataServerEndsWithTheContext(t *testing.T) {
	silent, err := net.Listen("tcp", freePort)
	check(t, err)
	defer silent.Close()
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(20*time.Millisecond, cancel)
	_, err = server.StartIO(ctx, server.IOConfig{Dir: t.TempDir(), Listen: freePort, Meta: silent.Addr().String(), KeyFile: newKeyFile(t)})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
