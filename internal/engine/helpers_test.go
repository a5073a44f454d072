package engine

import (
	"os"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/engine/readahead"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server"
)

const chunkSize, pageSize = readahead.ChunkSize, 4 << 10

// startCluster returns the configuration of a client of a new cluster.
func startCluster(t *testing.T) Config { return startClusterIn(t, t.TempDir()) }

func startClusterIn(t *testing.T, dir string) Config {
	t.Helper()
	cluster := must(server.StartEmbedded(t.Context(), server.EmbeddedConfig{Dir: dir, Listen: "127.0.0.1:0", RootUID: uint32(os.Getuid())}))
	t.Cleanup(func() { check(t, cluster.Close()) })
	return Config{Meta: cluster.Addr(), Key: must(auth.Load(cluster.KeyFile()))}
}

func dial(t *testing.T, c Config) *Engine {
	e := must(Dial(t.Context(), c))
	t.Cleanup(func() { _ = e.Close() })
	return e
}

func create(t *testing.T, e *Engine, name string) *File {
	attr := must(e.Create(t.Context(), Name{wire.RootIno, name}, Spec{Mode: syscall.S_IFREG | 0o644}))
	return must(e.Open(t.Context(), attr.Ino, os.O_RDWR))
}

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
