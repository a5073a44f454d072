package client_test

import (
	"io/fs"
	"slices"
	"syscall"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/layout"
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
