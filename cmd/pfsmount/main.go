// Pfsmount mounts a pfs cluster, or one of its own.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strconv"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/internal/monitor"
	"github.com/pfs/pfs/fuse"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/paths"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/server"
)

func main() { cli.Main(command()) }

type flags struct {
	cluster  cli.ClusterFlags
	embedded server.EmbeddedConfig
	mount    fuse.Config
	memory   string
	metrics  monitor.Port
}

func command() *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:   "pfsmount [flags] MOUNTPOINT",
		Short: "Mount a pfs cluster",
		Long: `Pfsmount mounts a pfs cluster and serves it until it is unmounted or interrupted.

With no cluster named, by --meta or PFS_META, it runs one of its own: a metadata
server and four I/O servers, which keep their data in --dir.`,
		Example: `  pfsmount /mnt/pfs
  pfsmount --meta head:3334 --key cluster.key /mnt/pfs`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), args[0], cmd.OutOrStdout()) },
	}
	f.cluster.Add(cmd.Flags())
	f.metrics.Add(cmd.Flags(), monitor.MountPort)
	cmd.Flags().StringVar(&f.embedded.Dir, "dir", "", "data `folder` of the embedded cluster (default "+settings.EmbeddedDir()+")")
	cmd.Flags().StringVar(&f.embedded.Listen, "listen", "", "`address` of the embedded cluster (default "+settings.EmbeddedAddr+")")
	cmd.Flags().StringSliceVarP(&f.mount.Options, "options", "o", nil, "mount `options`, such as ro, allow_other and suid")
	cmd.Flags().DurationVar(&f.mount.Timeout, "timeout", engine.DefaultTimeout, "how long a call waits for a server before it fails with EIO")
	cmd.Flags().StringVar(&f.memory, "memory", "256MiB", "bound on the `size` of buffers and caches")
	return cmd
}

func (f *flags) run(ctx context.Context, dir string, out io.Writer) (err error) {
	if f.mount.Memory, err = units.RAMInBytes(f.memory); err != nil || f.mount.Memory < engine.MinMemory {
		return fmt.Errorf("--memory %q is not a size of at least %s", f.memory, units.BytesSize(engine.MinMemory))
	}
	if f.mount.Timeout <= 0 {
		return errors.New("--timeout must be positive, such as 60s")
	}
	if err := fuse.Check(dir, f.mount); err != nil {
		return err
	}
	f.mount.Meta, f.mount.KeyFile, f.mount.Log = settings.Meta(f.cluster.Meta), f.cluster.Key, cli.Logger(zap.InfoLevel)
	if err := f.metrics.Open(f.mount.Log); err != nil {
		return err
	}
	defer f.metrics.Close()
	if f.mount.Meta == "" {
		return f.runEmbedded(ctx, dir, out)
	}
	if f.embedded.Dir != "" || f.embedded.Listen != "" {
		return fmt.Errorf("--dir and --listen are for an embedded cluster, but %s is named: leave out either", f.mount.Meta)
	}
	// Collect garbage sooner than let it double the bound.
	debug.SetMemoryLimit(f.mount.Memory*3/2 + 32<<20)
	return serve(ctx, dir, f.mount, nil, func(dir string) { fmt.Fprintf(out, "Mounted the cluster at %s on %s\n", f.mount.Meta, dir) })
}

func (f *flags) runEmbedded(ctx context.Context, dir string, out io.Writer) error {
	if f.cluster.Key != "" {
		return errors.New("--key is for a named cluster: add --meta, or leave it out to run an embedded one")
	}
	if err := checkApart(f.embedded.Dir, dir); err != nil {
		return err
	}
	f.embedded.RootUID, f.embedded.RootGID = invoker("SUDO_UID", os.Getuid()), invoker("SUDO_GID", os.Getgid())
	f.embedded.Log = cli.Logger(zap.WarnLevel)
	cluster, err := server.StartEmbedded(ctx, f.embedded)
	if err != nil {
		return err
	}
	// The lock on the folder shows that the last such mount is dead.
	f.mount.Meta, f.mount.KeyFile, f.mount.Name = cluster.Addr(), cluster.KeyFile(), "embedded"
	err = serve(ctx, dir, f.mount, cluster.Failed(), func(dir string) {
		fmt.Fprintf(out, "Mounted an embedded cluster of 4 I/O servers on %s\nIts data is in %s, and it listens on %s. Ctrl-C unmounts it.\n",
			dir, cluster.Dir(), cluster.Addr())
	})
	return errors.Join(err, cluster.Close())
}

// serve keeps a mount until it is told to stop, is unmounted, or loses its own cluster.
func serve(ctx context.Context, dir string, c fuse.Config, failed <-chan error, announce func(dir string)) error {
	mount, err := fuse.Start(ctx, dir, c)
	if err != nil {
		return err
	}
	announce(mount.Dir())
	select {
	case <-ctx.Done():
	case <-mount.Done():
	case err = <-failed:
	}
	return errors.Join(err, mount.Close())
}

// checkApart refuses a mount that would hide the servers' own data from them.
func checkApart(data, mountPoint string) error {
	data, err := paths.Resolve(cmp.Or(data, settings.EmbeddedDir()))
	if err != nil {
		return err
	}
	if mountPoint, err = paths.Resolve(mountPoint); err != nil {
		return err
	}
	if paths.Within(data, mountPoint) || paths.Within(mountPoint, data) {
		return fmt.Errorf("the mount point %s and the data folder %s must be apart: choose another, or give --dir", mountPoint, data)
	}
	return nil
}

// invoker returns the id of the person who ran the command, under sudo too.
func invoker(variable string, own int) uint32 {
	if id, err := strconv.ParseUint(os.Getenv(variable), 10, 32); err == nil && os.Getuid() == 0 {
		return uint32(id)
	}
	return uint32(own)
}
