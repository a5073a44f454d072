package client_test

import (
	"errors"
	"log"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/examples"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/layout/datatype"
	"github.com/pfs/pfs/test/pfstest"
)

func TestMain(m *testing.M) {
	if err := examples.Run(m); err != nil {
		log.Fatal(err)
	}
}

// must is for steps that only set the scene.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var check = expect.NoError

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
	if err := expect.SameBytes(got, want); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
}

func randomBytes(r *rand.Rand, n int) []byte { return gen.Bytes(r.Uint64(), n) }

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
