package repair

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/health"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// DamagedCommand returns the command pfs damaged.
func DamagedCommand() *cobra.Command {
	var cluster cli.ClusterFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "damaged",
		Short: "List the files that have lost data",
		Long: `List the files that have lost data, by their paths from the cluster's root, one
to a line. These are the files that pfs status counts. Reading what they lost gives
EIO. A file leaves the list when it is removed, or when its lost bytes are written again.

The cluster looks for such files after each loss, so this command reads no data.
pfs scrub also finds bad blocks that nobody has tried to read yet.`,
		Example: "  pfs damaged\n  pfs damaged --json",
		Args:    cli.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			meta, err := locate.DialMeta(cluster)
			if err != nil {
				return err
			}
			defer meta.Close()
			// An audit that ends after this has its files on the list, or counts as pending.
			status, err := rpc.Call(cmd.Context(), meta, wire.Status, &wire.Empty{})
			if err != nil {
				return err
			}
			files, err := admin.ListDamage(cmd.Context(), meta, 0)
			if wire.Unsupported(err) {
				return errors.New("the metadata server is too old to keep track of damaged files: run pfs fsck, or upgrade it")
			} else if err != nil {
				return err
			}
			complete := status.Health.GetAuditing()+status.Health.GetUnavailable() == 0
			if !complete {
				fmt.Fprintln(cmd.ErrOrStderr(), "The list may grow: pfs status shows data that is unavailable, or still being examined.")
			}
			return PrintDamage(cmd.OutOrStdout(), files, asJSON, complete)
		},
	}
	cluster.Add(cmd.Flags())
	output.AddJSONFlag(cmd, &asJSON)
	return cmd
}

// PrintDamage lists damaged files. complete says whether all data could be checked.
func PrintDamage(w io.Writer, damaged []*wire.Problem, asJSON, complete bool) error {
	files := health.DamagedFiles(damaged)
	if asJSON {
		return output.PrintJSON(w, struct {
			Complete bool                 `json:"complete"`
			Damaged  []health.DamagedFile `json:"damaged"`
		}{complete, files})
	}
	for _, f := range files {
		if _, err := fmt.Fprintln(w, output.Plain(f.String())); err != nil {
			return err
		}
	}
	return nil
}
