// Pfsd runs one server of a pfs cluster: the metadata server or an I/O server.
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/internal/systemd"
	"github.com/pfs/pfs/cmd/internal/tune"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/server"
)

func main() {
	root := &cobra.Command{
		Use:   "pfsd",
		Short: "Run a server of a pfs cluster",
		Long: `pfsd runs one server of a pfs cluster, until SIGTERM or SIGINT.

A cluster has one metadata server and an I/O server for each disk. All of them
hold a copy of one key, and they may start in any order.`,
		Example: `  pfs keygen cluster.key
  pfsd meta --dir /srv/meta --listen head:3334 --key cluster.key
  pfsd io --dir /srv/disk1 --listen node1:3335 --meta head:3334 --key cluster.key`,
	}
	cli.AddLogFormat(root)
	root.AddCommand(metaCommand(), ioCommand())
	tune.Daemon(32 << 20)
	cli.Main(root)
}

var (
	errNoDir = errors.New("no data folder is named; give one with --dir")
	errNoKey = fmt.Errorf("no key is named; give the cluster's key file with --key or %s (pfs keygen makes one)", settings.KeyVar)
)

// serve lets s run until ctx ends or it fails.
func serve(ctx context.Context, s *server.Server, log *zap.Logger) error {
	systemd.Ready(log)
	select {
	case failure := <-s.Failed():
		if err := s.Close(); !errors.Is(err, failure) {
			return errors.Join(failure, err)
		}
		return failure
	case <-ctx.Done():
	}
	if err := s.Close(); err != nil {
		return err
	}
	log.Info("stopped")
	return nil
}
