package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// Takes checks the number of arguments against their names, which are written as in
// a usage line: [PATH] may be left out, and PATH... repeated.
func Takes(names ...string) cobra.PositionalArgs {
	needed := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return strings.HasPrefix(name, "[") })
	endless := slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, "...") })
	return func(cmd *cobra.Command, args []string) error {
		usage := strings.TrimSuffix(cmd.UseLine(), " [flags]")
		switch {
		case len(args) < len(needed):
			return fmt.Errorf("%s is missing: the usage is %s", strings.TrimSuffix(needed[len(args)], "..."), usage)
		case len(args) > len(names) && !endless:
			return fmt.Errorf("%q is one argument too many: the usage is %s", args[len(names)], usage)
		}
		return nil
	}
}
