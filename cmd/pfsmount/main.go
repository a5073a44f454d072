// Pfsmount mounts a pfs cluster, or one of its own. Through a link named mount.pfs
// it is the helper of mount(8).
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/internal/monitor"
	"github.com/pfs/pfs/cmd/internal/tune"
	"github.com/pfs/pfs/fuse"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/handover"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/settings/mountopt"
	"github.com/pfs/pfs/server"
)

func main() {
	if strings.HasPrefix(filepath.Base(os.Args[0]), "mount.") {
		cli.Main(helperCommand())
	}
	var f flags
	cmd := f.command()
	f.parent = findParent(cmd)
	if err := f.findDied(); err != nil {
		fmt.Fprintln(os.Stderr, "pfsmount:", err)
		os.Exit(1)
	}
	cli.Main(cmd)
}

// bootWait is within the 90 s that systemd gives a mount.
const bootWait = time.Minute

type flags struct {
	cluster                             cli.ClusterFlags
	embedded                            server.EmbeddedConfig
	mount                               fuse.Config
	memory                              string
	metrics                             monitor.Port
	daemon, restart, takeOver, outdated bool

	isEmbedded bool
	parent     *parent // nil in the foreground
	// At most one of these is set: the daemon whose place this one takes, or what one that has died has left.
	predecessor *handover.Predecessor
	died        *handover.Estate
}

func (f *flags) command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pfsmount [flags] MOUNTPOINT",
		Short: "Mount a pfs cluster",
		Long: `pfsmount mounts a pfs cluster and serves it until it is unmounted or interrupted.

With no cluster named, by --meta, PFS_META or the config file, it runs one of its
own: a metadata server and four I/O servers, which keep their data in --dir.

With --daemon it returns once the mount works, or fails with the reason. It then
logs to syslog, and umount ends it. For fstab, see mount.pfs.

With --take-over it replaces the daemon of a mount, under the programs that use it,
and keeps that one's settings but for those that are typed. It goes to the
background if that one was there. If nothing is mounted, and --meta or --dir is
typed, it mounts.`,
		Example: `  pfsmount /mnt/pfs
  pfsmount --meta head:3334 --key cluster.key /mnt/pfs
  pfsmount --daemon --meta head:3334 --key alice.key --subfolder /home/alice -o ro ~/pfs
  pfsmount --take-over /mnt/pfs`,
		Args: func(cmd *cobra.Command, args []string) error {
			if !f.outdated {
				return cli.Takes("MOUNTPOINT")(cmd, args)
			} else if len(args) > 0 || !f.takeOver {
				return errors.New("--outdated goes with --take-over, in place of a mount point")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.outdated {
				return takeOverOutdated(cmd.Context(), cmd.OutOrStdout())
			}
			if args[0] == "help" && cmd.ArgsLenAtDash() < 0 { // as the other commands take it
				return cmd.Help()
			}
			if f.takeOver {
				if done, err := f.prepareTakeOver(cmd, args[0]); done || err != nil {
					return err
				}
			}
			if f.daemon && f.parent == nil {
				return f.spawn(cmd)
			}
			return f.run(cmd, args[0])
		},
	}
	f.cluster.Add(cmd.Flags())
	cli.AddLogFormat(cmd)
	f.metrics.Add(cmd.Flags(), monitor.MountPort)
	cmd.Flags().StringVar(&f.embedded.Dir, "dir", "", "data `folder` of the embedded cluster (default "+settings.EmbeddedDir()+")")
	cmd.Flags().StringVar(&f.embedded.Listen, "listen", "", "`address` of the embedded cluster (default "+settings.EmbeddedAddr+")")
	cmd.Flags().VarP((*mountopt.List)(&f.mount.Options), "options", "o", "mount `options`, such as ro, allow_other and suid")
	cmd.Flags().DurationVar(&f.mount.Timeout, "timeout", engine.DefaultTimeout, "how long a call waits for a server before it fails with EIO")
	cmd.Flags().BoolVar(&f.mount.Hard, "hard", false, "make calls wait for an absent server until it is back, as -o hard does")
	cmd.Flags().StringVar(&f.memory, "memory", "256MiB", "bound on the `size` of buffers and caches")
	cmd.Flags().StringVar(&f.mount.Subfolder, "subfolder", "", "mount only the folder at this `path` from the cluster's root")
	cmd.Flags().DurationVar(&f.mount.Wait, "wait", 0, "how long to wait for the metadata server before mounting (default 0s, or 1m with -o _netdev)")
	cmd.Flags().BoolVar(&f.daemon, "daemon", false, "go on in the background once the mount works")
	cmd.Flags().BoolVar(&f.restart, "restart", true, "start a new daemon on the same mount if this one dies")
	cmd.Flags().BoolVar(&f.takeOver, "take-over", false, "replace the daemon of the mount, while programs go on using it")
	cmd.Flags().BoolVar(&f.outdated, "outdated", false, "with --take-over, replace each daemon in the background whose program has been upgraded")
	return cmd
}

func (f *flags) run(cmd *cobra.Command, dir string) (err error) {
	ctx := cmd.Context()
	if f.mount.Memory, err = units.RAMInBytes(f.memory); err != nil || f.mount.Memory < engine.MinMemory {
		return fmt.Errorf("--memory %q is not a size of at least %s", f.memory, units.BytesSize(engine.MinMemory))
	}
	if f.mount.Timeout <= 0 {
		return errors.New("--timeout must be positive, such as 60s")
	}
	if f.mount.Wait < 0 {
		return errors.New("--wait must not be negative; give a time such as 5m")
	}
	options, err := mountopt.Parse(f.mount.Options)
	if err != nil {
		return err
	}
	if options.Netdev && !cmd.Flags().Changed("wait") {
		f.mount.Wait = bootWait
	}
	if f.died == nil && f.predecessor == nil {
		f.parent.endWith()
		if err := f.check(cmd.Flags(), dir); err != nil {
			return err
		}
	}
	if f.isEmbedded, err = f.wantsEmbedded(cmd.Flags()); err != nil {
		return err
	}
	f.mount.Meta, f.mount.KeyFile, f.mount.Log = settings.Meta(f.cluster.Meta), f.cluster.Key, cli.Logger(cmd, zap.InfoLevel)
	if f.parent != nil {
		if err := f.parent.settle(ctx, dir, options.Netdev, f.mount.Log); err != nil {
			return err
		}
	}
	// Without a limit, garbage could double the memory that was asked for.
	if !f.isEmbedded {
		tune.LimitMemory(f.mount.Memory*3/2 + 32<<20)
	}
	tune.Daemon(f.mount.Memory / 8)
	d, err := f.newDaemon(cmd, dir, options)
	if err != nil {
		return err
	}
	return d.run(ctx)
}
