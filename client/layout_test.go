package client_test

import (
	"io/fs"
	"slices"
	"syscall"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server"
	"github.com/pfs/pfs/striping"
	"github.com/pfs/pfs/test/pfstest"
)

func TestLayouts(t *testing.T) {
	a, b := twoClients(t)
	ctx := t.Context()
	want := func(name, text string) {
		t.Helper()
		if got := must(b.Layout(ctx, name)).String(); got != text {
			t.Errorf("%s has the layout %q, want %q", name, got, text)
		}
	}
	check(t, a.Mkdir(ctx, "run", 0o755))
	check(t, a.SetLayout(ctx, "run", layout.Layout{StripeSize: 64 << 10}))
	check(t, a.SetLayout(ctx, "run/", layout.Layout{StripeCount: 3}))
	want("run", "stripe_size=64KiB stripe_count=3")
	check(t, a.SetLayout(ctx, "run/new", layout.Layout{Servers: []layout.ServerID{4, 2}}))
	want("run/new", "distribution=simple stripe_size=64KiB stripe_count=2 servers=4,2 copies=1 inline_size=16KiB")
	check(t, a.SetLayout(ctx, "run/new", layout.Layout{StripeSize: 8192}))
	check(t, a.ClearLayout(ctx, "run"))
	want("run", "")

	f := open(t, b, "run/new", create, client.WithLayout(layout.Layout{StripeCount: 1}))
	if l := must(f.Layout()); l.StripeSize != 8192 || !slices.Equal(l.Servers, []layout.ServerID{4, 2}) {
		t.Errorf("the open file has the layout %v", l)
	}
	if server, n, err := f.ServerAt(3*8192 + 2); server != 2 || n != 8190 || err != nil {
		t.Errorf("ServerAt gives %d, %d, %v", server, n, err)
	}
	must(f.Write([]byte("data")))
	wantError(t, a.SetLayout(ctx, "run/new", layout.Layout{StripeSize: 4096}), syscall.ENOTEMPTY)
	wantContent(t, a, "run/new", []byte("data"))

	wantError(t, a.SetLayout(ctx, "bad", layout.Layout{StripeSize: 5}), fs.ErrInvalid)
	wantError(t, a.SetLayout(ctx, "bad", layout.Layout{Servers: []layout.ServerID{9}}), syscall.ENXIO)
	wantError(t, errorOf(a.Create(ctx, "bad", client.WithLayout(layout.Layout{StripeCount: 5}))), syscall.ERANGE)
	wantError(t, a.SetLayout(ctx, "bad/below", layout.Layout{}), fs.ErrNotExist)
	wantError(t, a.SetLayout(ctx, "bad/", layout.Layout{}), fs.ErrNotExist)
	wantError(t, errorOf(a.Stat(ctx, "bad")), fs.ErrNotExist)
}

func TestLayoutNamesAServerForEachObjectWhileOneIsDown(t *testing.T) {
	t.Parallel()
	cluster, ctx := pfstest.Start(t), t.Context()
	fifth := must(server.StartIO(ctx, server.IOConfig{Dir: t.TempDir(), Listen: "127.0.0.1:0", Meta: cluster.Addr, KeyFile: cluster.KeyFile}))
	c := cluster.Dial(t)
	f := open(t, c, "f", create, client.WithLayout(layout.Layout{Servers: []layout.ServerID{5, 1, 2, 3, 4}, Copies: 2}))
	check(t, fifth.Close())
	eventually(t, "another server leads", func() bool {
		server, _, err := f.ServerAt(0)
		check(t, err)
		return server != 5
	})
	for _, l := range []layout.Layout{must(f.Layout()), must(c.Layout(ctx, "f"))} {
		if len(l.Servers) != 5 || slices.Contains(l.Servers, 5) {
			t.Errorf("the layout has the servers %v", l.Servers)
		}
		check(t, errorOf(striping.New(l)))
	}
}

func TestServerAtSeldomAsks(t *testing.T) {
	c := pfstest.Start(t).Dial(t)
	f := open(t, c, "f", create)
	const units = 1000
	sent, _ := messages(c, func() {
		for unit := range int64(units) {
			_, _, err := f.ServerAt(unit << 20)
			check(t, err)
		}
	})
	if sent > units/10 {
		t.Errorf("%d calls sent %d requests", units, sent)
	}
}

func TestPlacement(t *testing.T) {
	a, b := twoClients(t)
	ctx := t.Context()
	check(t, a.WriteFile(ctx, "f", []byte("small"), 0o644, client.WithLayout(layout.Layout{Servers: []layout.ServerID{3, 1}, Copies: 2})))
	p := must(b.Placement(ctx, "f"))
	if !p.Inline || len(p.Servers) != 2 || p.Servers[0][0] != 3 || p.Servers[1][0] != 1 || len(slices.Compact(p.Servers[0])) != 2 {
		t.Errorf("the placement is %+v", p)
	}
	check(t, a.WriteFile(ctx, "f", make([]byte, 1<<20), 0o644))
	if must(b.Placement(ctx, "f")).Inline {
		t.Error("a large file is inline")
	}
	wantError(t, errorOf(b.Placement(ctx, "/")), fs.ErrInvalid)
}
