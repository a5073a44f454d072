package tiers

import (
	"context"
	"errors"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"github.com/xhit/go-str2duration/v2"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// terms are the flags of pfs tier set, as they were typed.
type terms struct{ after, pool, parity, rate string }

func setCommand(flags *cli.ClusterFlags) *cobra.Command {
	var t terms
	cmd := &cobra.Command{
		Use:   "set [flags] FOLDER",
		Short: "Say where the files below a folder go once they are at rest",
		Long: `Say where the files below a folder go once they have not been written for some
time. They go sooner, the oldest first, while less than a fifth of their own pool
is available. The rule takes the place of any that the folder had. A folder
further down keeps its own.

Programs can use the files meanwhile, and a file that is written stays where it is.

` + locate.PathHelp,
		Example: `  pfs tier set --after 7d --pool hdd --parity 4+2 /mnt/pfs/runs
  pfs tier set --after 12h --pool hdd --rate 500M /mnt/pfs/scratch`,
		Args: cli.Takes("FOLDER"),
		RunE: func(cmd *cobra.Command, args []string) error {
			rule, err := t.rule(cmd.Flag("pool").Changed, cmd.Flag("parity").Changed)
			if err != nil {
				return err
			}
			return send(cmd.Context(), *flags, args[0], rule)
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&t.after, "after", "", "`time` for which a file must not have been written, such as 7d or 12h")
	cmd.Flags().StringVar(&t.pool, "pool", "", "`name` of the pool that the files go to (default: each stays in its own)")
	cmd.Flags().StringVar(&t.parity, "parity", "", "`K+M` parity that the files get, as in pfs migrate (default: each stays as safe as it is)")
	cmd.Flags().StringVar(&t.rate, "rate", "100M", "`size` of the files to move in a second, at most")
	return cmd
}

func (t terms) rule(hasPool, hasParity bool) (*wire.TierRule, error) {
	// Capitals stay an error, since 6M would be taken for minutes where months are meant.
	after, err := str2duration.ParseDuration(strings.Join(strings.Fields(t.after), ""))
	if err != nil || after <= 0 {
		return nil, errors.New("--after needs a time with its unit in lower case, such as 7d, 2w or 12h")
	}
	rate, err := units.RAMInBytes(strings.TrimSuffix(strings.TrimSpace(t.rate), "/s"))
	if err != nil || rate < 1<<10 {
		return nil, errors.New("--rate needs a size of at least 1K, such as 100M")
	}
	if !hasPool && !hasParity {
		return nil, errors.New("the rule would do nothing: give --pool, --parity or both")
	}
	var pool layout.Pool
	var scheme layout.Parity
	if hasPool {
		pool, err = layout.ParsePool(t.pool)
	}
	if hasParity && err == nil {
		scheme, err = layout.ParseParity(t.parity)
	}
	return &wire.TierRule{After: int64(after), Rate: rate, Pool: string(pool), Data: uint32(scheme.Data), Parity: uint32(scheme.Redundant)}, err
}

func unsetCommand(flags *cli.ClusterFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "unset FOLDER",
		Short:   "Take a folder's rule away",
		Long:    "Take a folder's rule away. The files that it has moved stay where they are.\n\n" + locate.PathHelp,
		Example: "  pfs tier unset /mnt/pfs/runs",
		Args:    cli.Takes("FOLDER"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return send(cmd.Context(), *flags, args[0], &wire.TierRule{})
		},
	}
}

func send(ctx context.Context, flags cli.ClusterFlags, typed string, rule *wire.TierRule) error {
	at, err := locate.Path(flags, typed)
	if err == nil {
		rule.Folder, err = at.Inode(ctx)
	}
	if err != nil {
		return err
	}
	_, err = call(ctx, at.Cluster, wire.SetTier, rule)
	return at.Explain(err)
}
