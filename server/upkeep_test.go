package server_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/server"
)

// inEmbedded runs work on the embedded cluster in dir, and stops it.
func inEmbedded(t *testing.T, dir string, work func(*server.Embedded, *client.Client)) {
	e, err := server.StartEmbedded(t.Context(), server.EmbeddedConfig{Dir: dir, Listen: freePort})
	check(t, err)
	defer func() { check(t, e.Close()) }()
	c, err := client.Dial(t.Context(), e.Addr(), client.WithKeyFile(e.KeyFile()))
	check(t, err)
	defer func() { check(t, c.Close()) }()
	work(e, c)
}

func TestEmbeddedClusterStartsAfterARestore(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	config := server.MetaConfig{Dir: filepath.Join(dir, "meta"), Listen: freePort, Restore: filepath.Join(t.TempDir(), "backup")}
	inEmbedded(t, dir, func(e *server.Embedded, c *client.Client) {
		check(t, c.WriteFile(ctx, "/f", make([]byte, 1<<20), 0o644))
		config.KeyFile = e.KeyFile()
		key, err := auth.Load(config.KeyFile)
		check(t, err)
		meta := rpc.NewPool(rpc.Endpoint{Addr: e.Addr(), Key: key, TLS: true})
		defer meta.Close()
		file, err := os.Create(config.Restore)
		check(t, err)
		_, err = admin.Backup(ctx, meta, file)
		check(t, errors.Join(err, file.Close()))
	})
	check(t, os.RemoveAll(config.Dir))
	ended, end := context.WithCancel(ctx)
	end()
	if _, err := server.StartMeta(ended, config); !errors.Is(err, context.Canceled) {
		t.Fatalf("a restore that was called off gave %v", err)
	}
	restored, err := server.StartMeta(ctx, config)
	check(t, err)
	check(t, restored.Close())
	inEmbedded(t, dir, func(_ *server.Embedded, c *client.Client) {
		if data, err := c.ReadFile(ctx, "/f"); err != nil || len(data) != 1<<20 {
			t.Errorf("read %d bytes: %v", len(data), err)
		}
	})
}

func TestDataLeavesRoomForMetadataOnASharedDisk(t *testing.T) {
	testenv.Root(t)
	ctx, disk := t.Context(), t.TempDir()
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=64m"); err != nil {
		testenv.Missing(t, "needs to mount a tmpfs: "+err.Error())
	}
	defer func() { check(t, unix.Unmount(disk, unix.MNT_DETACH)) }()
	inEmbedded(t, disk, func(_ *server.Embedded, c *client.Client) {
		f, err := c.Create(ctx, "/large")
		check(t, err)
		for piece := make([]byte, 256<<10); err == nil; {
			if _, err = f.Write(piece); err == nil {
				err = f.Sync()
			}
		}
		if err = errors.Join(err, f.Close()); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk gave %v", err)
		}
		check(t, c.WriteFile(ctx, "/small", []byte("fits"), 0o644))
		check(t, c.Remove(ctx, "/large"))
	})
}
