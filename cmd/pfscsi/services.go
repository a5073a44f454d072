package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfscsi/internal/binds"
	"github.com/pfs/pfs/cmd/pfscsi/internal/driver"
	"github.com/pfs/pfs/cmd/pfscsi/internal/handles"
	"github.com/pfs/pfs/cmd/pfscsi/internal/volumes"
)

// serviceFlags are those of both services. All but the socket must be the same for the two.
type serviceFlags struct{ socket, name, parent, static string }

func (f *serviceFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.socket, "socket", "", "`file` of the unix socket to listen on")
	flags.StringVar(&f.name, "driver-name", "csi.pfs", "`name` by which StorageClasses and volumes choose this driver")
	flags.StringVar(&f.parent, "parent", "/kubernetes", "`path` from the cluster's root of the folder that volumes are made in")
	flags.StringVar(&f.static, "static-parent", "", "`path` from the cluster's root of the folder that static volumes must be in (default: there are none)")
}

func (f *serviceFlags) parse() (identity driver.Identity, scope handles.Scope, err error) {
	if f.socket == "" {
		return identity, scope, errors.New("--socket is missing: name the file to listen on, such as /csi/csi.sock")
	}
	if identity, err = driver.NewIdentity(f.name); err != nil {
		return identity, scope, fmt.Errorf("--driver-name %w", err)
	}
	scope, err = handles.ParseScope(f.parent, f.static)
	return identity, scope, err
}

func controllerCommand() *cobra.Command {
	var flags serviceFlags
	var cluster cli.ClusterFlags
	cmd := &cobra.Command{
		Use:   "controller --socket FILE",
		Short: "Make and delete volumes and snapshots",
		Long: `Make, grow, copy and delete volumes and their snapshots, as the sidecars of
Kubernetes ask. This needs the cluster key, but no mount. Several may run at once.`,
		Example: "  pfscsi controller --socket /csi/csi.sock --meta head:3334 --key cluster.key",
		Args:    cli.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			identity, scope, err := flags.parse()
			if err != nil {
				return err
			}
			log := cli.Logger(cmd, zap.InfoLevel)
			store, err := volumes.Open(cmd.Context(), cluster.Meta, cluster.Key, scope.Parent, log)
			if err != nil {
				return err
			}
			err = driver.Serve(cmd.Context(), flags.socket, identity, &driver.Controller{Scope: scope, Store: store}, log)
			return errors.Join(err, store.Close())
		},
	}
	flags.add(cmd.Flags())
	cluster.Add(cmd.Flags())
	return cmd
}

func nodeCommand() *cobra.Command {
	var flags serviceFlags
	var id, mount string
	cmd := &cobra.Command{
		Use:   "node --socket FILE --node-id NAME --mount FOLDER",
		Short: "Give volumes to the pods of this machine",
		Long: `Make bind mounts of volumes for pods, as kubelet asks. This needs root and a mount
of the cluster's root, but no key. No pod notices when it stops or starts.`,
		Example: "  pfscsi node --socket /csi/csi.sock --node-id node1 --mount /mnt/pfs",
		Args:    cli.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			identity, scope, err := flags.parse()
			switch {
			case err != nil:
				return err
			case id == "":
				return errors.New("--node-id is missing: give the name that Kubernetes has for this node")
			case !filepath.IsAbs(mount):
				return fmt.Errorf("--mount %q is not the absolute path of the node's mount", mount)
			}
			node := &driver.Node{Scope: scope, ID: id, Binds: &binds.Node{Mount: mount}}
			return driver.Serve(cmd.Context(), flags.socket, identity, node, cli.Logger(cmd, zap.InfoLevel))
		},
	}
	flags.add(cmd.Flags())
	cmd.Flags().StringVar(&id, "node-id", "", "`name` of this node")
	cmd.Flags().StringVar(&mount, "mount", "", "`folder` on which the cluster's root is mounted")
	return cmd
}
