package cluster

import (
	"context"
	"os"

	"github.com/pfs/pfs/client"
)

// Dial returns a client that is closed when the test ends. It has the cluster key,
// unless opts name another.
func (c *Cluster) Dial(opts ...client.Option) *client.Client {
	c.t.Helper()
	dialled, err := client.Dial(context.Background(), c.Addr, append([]client.Option{client.WithKeyFile(c.KeyFile)}, opts...)...)
	c.check(err)
	c.t.Cleanup(func() { _ = dialled.Close() }) // the test may have closed it, or revoked its key
	return dialled
}

// Put writes a whole file.
func Put(t T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatalf("%v", err)
	}
}

// Open returns a file that is closed when the test ends, if not before.
func Open(t T, path string, flag int) *os.File {
	t.Helper()
	f, err := os.OpenFile(path, flag, 0o644)
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() { f.Close() })
	return f
}
