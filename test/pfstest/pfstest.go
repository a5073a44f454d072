// Package pfstest runs a real pfs cluster inside a test.
//
//	c := pfstest.Start(t).Dial(t)
package pfstest

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/server"
)

// A Cluster says how to reach the servers that [Start] started.
type Cluster struct {
	// Addr is the address of the metadata server.
	Addr string
	// KeyFile is the path of the cluster key.
	KeyFile string
}

// Start runs one metadata server and four I/O servers on free loopback ports,
// with their data in a temporary folder. The root folder belongs to the user who
// runs the test. The servers' warnings go to the test's log, and a server that
// breaks fails the test. All is stopped and removed when the test ends.
func Start(t testing.TB) *Cluster {
	t.Helper()
	e, err := server.StartEmbedded(t.Context(), server.EmbeddedConfig{
		Dir:     t.TempDir(),
		Listen:  "127.0.0.1:0",
		RootUID: uint32(os.Getuid()),
		RootGID: uint32(os.Getgid()),
		Log:     zaptest.NewLogger(t, zaptest.Level(zap.WarnLevel)),
	})
	if err != nil {
		t.Fatalf("pfstest: %v", err)
	}
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Errorf("pfstest: %v", err)
		}
		select {
		case err := <-e.Failed():
			t.Errorf("pfstest: a server failed: %v", err)
		default:
		}
	})
	return &Cluster{Addr: e.Addr(), KeyFile: e.KeyFile()}
}

// Dial returns a new client of the cluster, with a session of its own. Unless the
// test has closed it, it is closed when the test ends, and a write that can't be
// saved then fails the test.
func (c *Cluster) Dial(t testing.TB, opts ...client.Option) *client.Client {
	t.Helper()
	dialled, err := client.Dial(t.Context(), c.Addr, append([]client.Option{client.WithKeyFile(c.KeyFile)}, opts...)...)
	if err != nil {
		t.Fatalf("pfstest: %v", err)
	}
	t.Cleanup(func() {
		if err := dialled.Close(); err != nil && !errors.Is(err, fs.ErrClosed) {
			t.Errorf("pfstest: %v", err)
		}
	})
	return dialled
}
