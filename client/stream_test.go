package client_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server"
	"github.com/pfs/pfs/test/pfstest"
)

func TestReadsOfLessThanAStripeGoAhead(t *testing.T) {
	a, b := twoClients(t)
	data := randomBytes(gen.Rand(t), 12<<20)
	check(t, a.WriteFile(t.Context(), "file", data, 0o644))
	for _, units := range []int{1, 3} {
		f, got := open(t, b, "file", os.O_RDONLY), make([]byte, len(data))
		_, before := b.Messages()
		for at := 0; at < len(got); at += units << 20 {
			must(io.ReadFull(f, got[at:][:units<<20]))
			if at == units<<20 {
				eventually(t, "it has read ahead", func() bool { _, sent := b.Messages(); return sent-before > uint64(2*units) })
			}
		}
		if check(t, f.Close()); !bytes.Equal(got, data) {
			t.Errorf("reads of %d MiB gave wrong bytes", units)
		}
	}
}

func TestOnlyWritesOfAWholeStripeWaitForTheServers(t *testing.T) {
	cluster, ctx := pfstest.Start(t), t.Context()
	config := server.IOConfig{Dir: t.TempDir(), Listen: "127.0.0.1:0", Meta: cluster.Addr, KeyFile: cluster.KeyFile}
	fifth := must(server.StartIO(ctx, config))
	c, data := cluster.Dial(t), randomBytes(gen.Rand(t), 4<<20)
	onFifth := client.WithLayout(layout.Layout{Servers: []layout.ServerID{5, 1, 2, 3}})
	sizes := map[string]int{"one": 1 << 20, "three": 3 << 20}
	check(t, fifth.Close())

	for name, size := range sizes {
		must(open(t, c, name, create, onFifth).Write(data[:size]))
	}
	brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	wantError(t, errorOf(open(t, c, "four", create, onFifth).WithContext(brief).Write(data)), context.DeadlineExceeded)

	fifth = must(server.StartIO(ctx, config))
	defer fifth.Close()
	check(t, c.Close())
	c = cluster.Dial(t)
	for name, size := range sizes {
		wantContent(t, c, name, data[:size])
	}
}
