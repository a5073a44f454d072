package client_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"log"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/layout/datatype"
	"github.com/pfs/pfs/server"
	"github.com/pfs/pfs/test/pfstest"
)

var seed = flag.Uint64("seed", 0, "seed of the random tests (default: a new one)")

// TestMain runs the cluster that the examples find with an empty address.
func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "pfs-examples"))
	defer os.RemoveAll(dir)
	cluster := must(server.StartEmbedded(context.Background(), server.EmbeddedConfig{Dir: dir, Listen: "127.0.0.1:0"}))
	defer cluster.Close()
	if err := errors.Join(os.Setenv(settings.MetaVar, cluster.Addr()), os.Setenv(settings.KeyVar, cluster.KeyFile())); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// must is for steps that only set the scene.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got the error %v, want %v", err, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// twoClients returns two clients of a new cluster.
func twoClients(t testing.TB) (a, b *client.Client) {
	cluster := pfstest.Start(t)
	return cluster.Dial(t), cluster.Dial(t)
}

func open(t testing.TB, c *client.Client, name string, flag int, opts ...client.OpenOption) *client.File {
	t.Helper()
	f, err := c.OpenFile(t.Context(), name, flag, 0o644, opts...)
	check(t, err)
	return f
}

const create = os.O_RDWR | os.O_CREATE

var (
	noType datatype.Type
	// narrow spreads even a small file over all servers.
	narrow = client.WithLayout(layout.Layout{StripeSize: 4096, InlineSize: layout.NoInline})
)

func wantContent(t testing.TB, c *client.Client, name string, want []byte) {
	t.Helper()
	got, err := c.ReadFile(t.Context(), name)
	check(t, err)
	if !bytes.Equal(got, want) {
		t.Fatalf("%s has %d bytes, %.40q, want %d, %.40q", name, len(got), got, len(want), want)
	}
}

func newRand(t testing.TB) *rand.Rand {
	s := *seed
	if s == 0 {
		s = rand.Uint64()
	}
	t.Logf("-seed=%d", s)
	return rand.New(rand.NewPCG(s, 0))
}

func randomBytes(r *rand.Rand, n int) []byte {
	p := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(r.Uint32()), byte(r.Uint32()), byte(r.Uint32())}).Read(p)
	return p
}

// messages returns the requests that work makes c send.
func messages(c *client.Client, work func()) (meta, data uint64) {
	metaBefore, dataBefore := c.Messages()
	work()
	meta, data = c.Messages()
	return meta - metaBefore, data - dataBefore
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
