package client_test

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server"
	"github.com/pfs/pfs/test/pfstest"
)

func TestDialNamesTheCause(t *testing.T) {
	cluster, wrong := pfstest.Start(t), filepath.Join(t.TempDir(), "wrong.key")
	check(t, auth.Generate().Save(wrong))
	for cause, opt := range map[string]client.Option{
		"another key": client.WithKeyFile(wrong),
		"missing.key": client.WithKeyFile(filepath.Join(t.TempDir(), "missing.key")),
		"16 MiB":      client.WithMemory(1),
		"timeout":     client.WithTimeout(-1),
	} {
		if _, err := client.Dial(t.Context(), cluster.Addr, client.WithKeyFile(cluster.KeyFile), opt); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("the error %v does not say %q", err, cause)
		}
	}
}

func TestServerThatIsDown(t *testing.T) {
	t.Parallel()
	cluster, ctx := pfstest.Start(t), t.Context()
	fifth := must(server.StartIO(ctx, server.IOConfig{Dir: t.TempDir(), Listen: "127.0.0.1:0", Meta: cluster.Addr, KeyFile: cluster.KeyFile}))
	c, hasty := cluster.Dial(t), cluster.Dial(t, client.WithTimeout(time.Second))
	servers := must(c.Servers(ctx))
	if s := servers[len(servers)-1]; s.ID != 5 || s.Addr != fifth.Addr() || s.State != client.ServerUp || s.Available <= 0 || s.Total < s.Used+s.Available {
		t.Errorf("the last server is %+v", s)
	}
	data := bytes.Repeat([]byte{1}, 100_000)
	onFifth := client.WithLayout(layout.Layout{Servers: []layout.ServerID{1, 5}, StripeSize: 4096})
	check(t, c.WriteFile(ctx, "file", data, 0o644, onFifth))
	check(t, fifth.Close())
	eventually(t, "it is down", func() bool { return must(c.Servers(ctx))[4].State == client.ServerDown })

	// The race detector sees it if a buffer is touched after its call has returned.
	f := open(t, c, "file", os.O_RDONLY)
	waiting, cancel := context.WithCancel(ctx)
	_, before := c.Messages()
	pending := f.StartReadList(waiting, []client.Segment{{Buf: data}})
	eventually(t, "it has asked", func() bool { _, sent := c.Messages(); return sent > before })
	if pending.Test() {
		t.Error("a read ended without its server")
	}
	cancel()
	<-pending.Done()
	clear(data)
	wantError(t, errorOf(pending.Wait()), context.Canceled)

	wantError(t, errorOf(hasty.ReadFile(ctx, "file")), syscall.EIO)
	lost := open(t, hasty, "lost", create, onFifth)
	must(lost.Write(data))
	err := hasty.Close()
	if wantError(t, err, syscall.EIO); err == nil || !strings.Contains(err.Error(), "close lost") {
		t.Errorf("the error %v does not name the file", err)
	}
	wantError(t, lost.Close(), fs.ErrClosed)
}
