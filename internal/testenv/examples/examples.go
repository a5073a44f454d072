// Package examples gives a package's examples the cluster that they dial with an
// empty address.
package examples

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/server"
)

// Run is for TestMain. It runs the tests while the environment names a new cluster.
func Run(m *testing.M) error {
	dir, err := os.MkdirTemp("", "pfs-examples")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	cluster, err := server.StartEmbedded(context.Background(), server.EmbeddedConfig{Dir: dir, Listen: "127.0.0.1:0"})
	if err != nil {
		return err
	}
	defer cluster.Close()
	if err := errors.Join(os.Setenv(settings.MetaVar, cluster.Addr()), os.Setenv(settings.KeyVar, cluster.KeyFile())); err != nil {
		return err
	}
	m.Run()
	return nil
}
