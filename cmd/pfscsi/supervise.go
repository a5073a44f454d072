package main

import (
	"errors"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfscsi/internal/supervisor"
)

func superviseCommand() *cobra.Command {
	var c supervisor.Config
	cmd := &cobra.Command{
		Use:   "supervise --ready-file FILE MOUNTPOINT [-- FLAG...]",
		Short: "Keep this machine's mount, as a container's main process",
		Long: `Run pfsmount --take-over with the FLAGs, and stay for as long as the container
should. If a later container takes the mount over, stand by, and take it back only
if that one gives it up.

When told to stop, wait for --linger so that another container can take over. If
none does, unmount.`,
		Example: "  pfscsi supervise --ready-file /state/ready /mnt/pfs -- --meta head:3334 --key cluster.key",
		Args:    cli.Takes("MOUNTPOINT", "[FLAG]..."),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			switch {
			case args[0] == "":
				return errors.New("the mount point is empty: name a folder")
			case c.ReadyFile == "":
				return errors.New("--ready-file is missing: name a file that lasts as long as the pod, such as one in an emptyDir")
			case c.Linger < 0:
				return errors.New("--linger must not be negative; give a time such as 1m")
			}
			if c.Dir, err = filepath.Abs(args[0]); err != nil {
				return err
			}
			c.Flags, c.Log = args[1:], cli.Logger(cmd, zap.InfoLevel)
			return c.Run(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&c.ReadyFile, "ready-file", "", "`file` to make once the mount works; if it exists, no mount is taken from another container")
	cmd.Flags().DurationVar(&c.Linger, "linger", time.Minute, "how long to wait for a successor before unmounting")
	return cmd
}
