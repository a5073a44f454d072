package engine

import (
	"bytes"
	"context"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/engine/readahead"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server"
)

func TestReaderDoesNotQueueBehindAStoppedServer(t *testing.T) {
	const unit = 2 * chunkSize
	ctx, dir := t.Context(), t.TempDir()
	config, keyFile := startClusterIn(t, dir), settings.EmbeddedKeyFile(dir)
	config.Timeout = time.Hour
	fifth := must(server.StartIO(ctx, server.IOConfig{Dir: t.TempDir(), Listen: "127.0.0.1:0", Meta: config.Meta, KeyFile: keyFile}))
	defer fifth.Close()

	e, content := dial(t, config), bytes.Repeat([]byte("x"), 12*unit)
	spec := Spec{Mode: syscall.S_IFREG | 0o644, Layout: &layout.Layout{StripeSize: unit, Servers: []layout.ServerID{1, 5, 2}}}
	written := must(e.Open(ctx, must(e.Create(ctx, Name{wire.RootIno, "f"}, spec)).Ino, os.O_RDWR))
	must(written.Write(ctx, content, 0, 0))
	check(t, written.Close(ctx))
	check(t, fifth.Close())

	// A stream queues all of the file. Unit 9, on server 1, goes behind unit 1, on server 5.
	e, got := dial(t, config), make([]byte, chunkSize)
	must(must(e.Open(ctx, written.Ino(), os.O_RDONLY)).Read(ctx, got, 0, 0))
	ctx, cancel := context.WithTimeout(ctx, time.Minute/2)
	defer cancel()
	if n, err := must(e.Open(ctx, written.Ino(), os.O_RDONLY)).Read(ctx, got[:pageSize], unit+readahead.MinInFlight, 0); err != nil || n != pageSize {
		t.Errorf("read %d bytes from a server that is up: %v", n, err)
	}
}
