package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/settings/paths"
	"github.com/pfs/pfs/server"
)

// wantsEmbedded decides between a named cluster and an embedded one. Where flags
// ask for both, what was typed comes before the environment and the config file.
func (f *flags) wantsEmbedded(set *pflag.FlagSet) (bool, error) {
	named := settings.Meta(f.cluster.Meta)
	typed := cli.Typed(set, "dir") || cli.Typed(set, "listen")
	switch {
	case named == "" && cli.Typed(set, "key"):
		return false, errors.New("--key is for a named cluster: add --meta, or leave it out to run an embedded one")
	case named == "" || f.embedded.Dir == "" && f.embedded.Listen == "":
		return named == "", nil
	case typed == cli.Typed(set, "meta"):
		return false, fmt.Errorf("--dir and --listen are for an embedded cluster, but %s is named: leave out either", named)
	}
	return typed, nil
}

func (f *flags) runEmbedded(ctx context.Context, dir string, out io.Writer) error {
	if err := checkApart(f.embedded.Dir, dir); err != nil {
		return err
	}
	f.embedded.RootUID, f.embedded.RootGID = invoker("SUDO_UID", os.Getuid()), invoker("SUDO_GID", os.Getgid())
	// Only warnings are logged, so that a recovery shows and routine starts and stops don't.
	level := zap.NewAtomicLevelAt(zap.WarnLevel)
	f.embedded.Log = f.mount.Log.WithOptions(zap.IncreaseLevel(level))
	cluster, err := server.StartEmbedded(ctx, f.embedded)
	if err != nil {
		return err
	}
	level.SetLevel(zap.InfoLevel)
	// The lock on the folder shows that the last such mount is dead.
	f.mount.Meta, f.mount.KeyFile, f.mount.Tag = cluster.Addr(), cluster.KeyFile(), "embedded"
	err = f.serve(ctx, dir, cluster.Failed(), func(dir string) {
		end := "Ctrl-C unmounts it"
		if f.parent != nil {
			end = "umount stops it"
		}
		fmt.Fprintf(out, "Mounted an embedded cluster of 4 I/O servers on %s\nIts data is in %s, and it listens on %s. %s.\n",
			dir, cluster.Dir(), cluster.Addr(), end)
	}, cluster)
	level.SetLevel(zap.WarnLevel)
	return errors.Join(err, cluster.Close())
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
