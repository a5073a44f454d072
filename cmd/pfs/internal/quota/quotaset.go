package quota

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

func quotaSetCommand() *cobra.Command {
	var flags quotaFlags
	cmd := &cobra.Command{
		Use:   "set [--bytes SIZE] [--files N] (PATH | --user USER)",
		Short: "Set the limits of a folder or a user",
		Long: `Set the limits of a folder or a user. A limit that no flag names stays as it is.

What a folder holds already is counted by the metadata server, while the cluster
is in use. This command waits for that; the count goes on if it is interrupted.
Files can't be renamed or linked into or out of a limited folder, so mv copies them.`,
		Example: `  pfs quota set --user alice --bytes 500G --files 1M
  pfs quota set --bytes 20T /mnt/pfs/projects/climate`,
		RunE: func(cmd *cobra.Command, args []string) error {
			bytes, err := limitFlag(cmd, "bytes", units.RAMInBytes, "500G or 1.5TiB")
			if err != nil {
				return err
			}
			files, err := limitFlag(cmd, "files", units.FromHumanSize, "20000 or 1M")
			if err != nil {
				return err
			}
			if bytes == nil && files == nil {
				return errors.New("no limit was given: use --bytes, --files or both")
			}
			return flags.set(cmd, args, bytes, files)
		},
	}
	cmd.Flags().String("bytes", "", "the most disk that one copy of the files may take: a `size` such as 500G, or none")
	cmd.Flags().String("files", "", "the most files, folders and links: a `number` such as 20000 or 1M, or none")
	return flags.add(cmd)
}

// limitFlag returns nil if the flag was not given, and 0 for no limit.
func limitFlag(cmd *cobra.Command, name string, parse func(string) (int64, error), examples string) (*int64, error) {
	flag := cmd.Flag(name)
	if !flag.Changed {
		return nil, nil
	}
	text := strings.ToLower(strings.Join(strings.Fields(flag.Value.String()), " "))
	if text == "none" || text == "unlimited" || text == "0" {
		return new(int64(0)), nil
	}
	n, err := parse(text)
	if err != nil || n < 1 || n == math.MaxInt64 {
		return nil, fmt.Errorf("--%s %q is not a limit: use one such as %s, or none", name, flag.Value, examples)
	}
	return &n, nil
}

func quotaClearCommand() *cobra.Command {
	var flags quotaFlags
	return flags.add(&cobra.Command{
		Use:     "clear (PATH | --user USER)",
		Short:   "Remove the limits of a folder or a user",
		Example: "  pfs quota clear /mnt/pfs/projects/climate",
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.set(cmd, args, new(int64(0)), new(int64(0)))
		},
	})
}

func (f *quotaFlags) set(cmd *cobra.Command, args []string, bytes, files *int64) error {
	return f.run(cmd, args, func(ctx context.Context, meta *rpc.Pool, subject *wire.QuotaSubject) ([]*wire.Quota, error) {
		return admin.SetQuota(ctx, meta, &wire.SetQuotaRequest{Subject: subject, MaxBytes: bytes, MaxFiles: files})
	})
}
