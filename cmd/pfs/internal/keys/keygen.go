package keys

import (
	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/auth"
)

// KeygenCommand returns the command pfs keygen.
func KeygenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen FILE",
		Short: "Make the key of a new cluster",
		Long: `Make the key of a new cluster, in a new file that only its owner may read.

Copy it to every server and every machine that mounts. Whoever has it has every
right in the cluster.`,
		Example: "  pfs keygen cluster.key",
		Args:    cli.Takes("FILE"),
		RunE:    func(_ *cobra.Command, args []string) error { return auth.Generate().Save(args[0]) },
	}
}
