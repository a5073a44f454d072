package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/internal/monitor"
	"github.com/pfs/pfs/cmd/internal/systemd"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/server"
)

// bootPatience is how long systemd is kept waiting for a server to join. The
// metadata server may be away for good, and this machine must finish booting.
const bootPatience = 5 * time.Second

func ioCommand() *cobra.Command {
	var config server.IOConfig
	var cluster cli.ClusterFlags
	var metrics monitor.Port
	cmd := &cobra.Command{
		Use:   "io --dir FOLDER --meta ADDRESS --key FILE",
		Short: "Run an I/O server",
		Long: `Run an I/O server, which keeps the stripes of files on one disk.

It waits for the metadata server. A new or empty folder joins the cluster as a
new server, and keeps that identity when its address changes. An empty folder at
a known server's address is refused, since it is usually a disk that is not
mounted; if the disk is really lost, say so with --replace.

Give the same --pool at each start. If it changes, the server's data moves to the
other servers of its old pool.`,
		Example: `  pfsd io --dir /srv/disk1 --listen node1:3335 --meta head:3334 --key cluster.key

  # A second disk of the same machine needs a port of its own.
  pfsd io --dir /srv/disk2 --listen node1:3336 --meta head:3334 --key cluster.key

  # A fast disk holds only the files whose layouts ask for its pool.
  pfsd io --dir /srv/nvme1 --listen node1:3337 --meta head:3334 --key cluster.key --pool ssd

  # A new disk takes the place of server 2, whose disk is lost.
  pfsd io --dir /srv/disk2 --listen node1:3336 --meta head:3334 --key cluster.key --replace 2`,
		Args: cli.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			config.Meta, config.KeyFile = settings.Meta(cluster.Meta), settings.KeyFile(cluster.Key)
			config.Log = cli.Logger(cmd, zap.InfoLevel)
			switch {
			case config.Dir == "":
				return errNoDir
			case config.Meta == "":
				return fmt.Errorf("no metadata server is named; give its address with --meta or %s", settings.MetaVar)
			case config.KeyFile == "":
				return errNoKey
			case config.Replace == 0 && cmd.Flags().Changed("replace"):
				return errors.New("--replace takes the id of an I/O server, from 1 up; pfs status lists them")
			}
			if err := metrics.Open(config.Log); err != nil {
				return err
			}
			defer metrics.Close()
			defer time.AfterFunc(bootPatience, func() { systemd.Ready(config.Log) }).Stop()
			s, err := server.StartIO(cmd.Context(), config)
			if errors.Is(err, context.Canceled) {
				config.Log.Info("stopped")
				return nil
			}
			if err != nil {
				return err
			}
			metrics.Watch(s)
			config.Log.Info("serving", zap.String("addr", s.Addr()), zap.String("dir", config.Dir))
			return serve(cmd.Context(), s, config.Log)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Dir, "dir", "", "data `folder`, made if it is missing")
	flags.StringVar(&config.Listen, "listen", ":3335", "`address` to listen on")
	flags.StringVar(&config.Advertise, "advertise", "",
		"`address` that clients dial (default: --listen, or the one that reaches --meta)")
	flags.StringVar(&config.FailureDomain, "failure-domain", "", "`name` shared by servers that fail together, such as a rack (default: this machine)")
	flags.StringVar(&config.FailureHost, "failure-host", "", "`name` shared by the servers of one machine (default: from its machine id)")
	flags.StringVar((*string)(&config.Pool), "pool", "", "`name` shared by servers of one kind, such as ssd, which a layout can ask for (default: the pool named default)")
	flags.Uint32Var((*uint32)(&config.Replace), "replace", 0, "`id` of the lost server whose place this empty folder takes")
	cluster.Add(flags)
	metrics.Add(flags, monitor.IOPort)
	return cmd
}
