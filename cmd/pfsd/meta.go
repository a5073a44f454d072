package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/internal/monitor"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/server"
)

func metaCommand() *cobra.Command {
	config := server.MetaConfig{RootUID: uint32(os.Getuid()), RootGID: uint32(os.Getgid())}
	var cluster cli.ClusterFlags
	var metrics monitor.Port
	cmd := &cobra.Command{
		Use:   "meta --dir FOLDER --key FILE",
		Short: "Run the metadata server",
		Long: `Run the metadata server, which keeps the names, attributes and small files.

A new or empty folder starts a new cluster, whose root folder belongs to the
user who runs this command.

With --store the namespace is in PostgreSQL, and the folder holds only a label.
Of the servers that share a database one is active, and another takes over when
it has been silent for half of --session-timeout. Give all their addresses to
--meta. The password comes from PGPASSFILE, ~/.pgpass or PGPASSWORD.

A client that freezes or is cut off delays others until --session-timeout has
passed. Then it loses its locks, and any writes that it has not yet sent.

The more memory the server has, the more files its clients may cache. It goes by
the least of the machine's memory, its cgroup's limit and GOMEMLIMIT.`,
		Example: `  pfsd meta --dir /srv/meta --listen head:3334 --key cluster.key
  pfsd meta --dir /srv/meta --store postgres://pfs@db1,db2/pfs --key cluster.key`,
		Args: cli.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			config.KeyFile, config.Log = settings.KeyFile(cluster.Key), cli.Logger(cmd, zap.InfoLevel)
			switch {
			case config.Dir == "":
				return errNoDir
			case config.KeyFile == "":
				return errNoKey
			case config.Store == "" && cmd.Flags().Changed("store"):
				return errors.New("--store is empty; give a PostgreSQL URL, or leave the flag out")
			}
			if err := metrics.Open(config.Log); err != nil {
				return err
			}
			defer metrics.Close()
			config.Memory = availableMemory()
			defer holdMemory(metaMemory, config.Memory)()
			s, err := server.StartMeta(cmd.Context(), config)
			if err != nil {
				return err
			}
			metrics.Watch(s)
			if config.Store == "" { // the others say so themselves, each time they take over
				config.Log.Info("serving", zap.String("addr", s.Addr()), zap.String("dir", config.Dir))
			}
			return serve(cmd.Context(), s, config.Log)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Dir, "dir", "", "data `folder`, made if it is missing")
	flags.StringVar(&config.Store, "store", "", "`URL` or keywords of a PostgreSQL database to keep the namespace in, for failover")
	flags.StringVar(&config.Listen, "listen", ":3334", "`address` to listen on")
	flags.DurationVar(&config.SessionTimeout, "session-timeout", 0,
		"how long a silent client keeps its leases and locks, at least 2s (default 10s)")
	flags.StringVar(&config.Restore, "restore", "", "backup `file` to start from in a new or empty folder, or an I/O server's folder for its newest")
	flags.DurationVar(&config.HealAfter, "heal-after", 0,
		"how long an I/O server may be away before its copies are made anew (default 10m)")
	flags.BoolVar(&config.Encrypt, "encrypt", false, "make file data travel over TLS, as metadata always does")
	cluster.AddKey(flags)
	metrics.Add(flags, monitor.MetaPort)
	return cmd
}
