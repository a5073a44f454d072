package cli

import (
	"github.com/spf13/pflag"

	"github.com/pfs/pfs/internal/settings"
)

// ClusterFlags are --meta and --key as they were given to this command. Package
// settings fills in an empty one with what all commands share.
type ClusterFlags struct {
	Meta, Key string
}

// Add declares both flags.
func (c *ClusterFlags) Add(flags *pflag.FlagSet) {
	flags.StringVar(&c.Meta, "meta", "", "`address` of the metadata server, host[:port], or several with commas (or $"+settings.MetaVar+")")
	flags.StringVar(&c.Key, "key", "", "`file` that holds the cluster key or, for a client, a user key (or $"+settings.KeyVar+")")
}

// AddKey declares --key alone.
func (c *ClusterFlags) AddKey(flags *pflag.FlagSet) {
	flags.StringVar(&c.Key, "key", "", "`file` that holds the cluster key (or $"+settings.KeyVar+")")
}

// AddRecursive declares --recursive, with both of the letters that cp takes for it.
func AddRecursive(flags *pflag.FlagSet, value *bool, usage string) {
	flags.BoolVarP(value, "recursive", "r", false, usage+" (or -R)")
	// A flag has only one letter, so the other needs a flag of its own.
	flags.BoolFuncP("R", "R", "", func(typed string) error { return flags.Set("recursive", typed) })
	flags.Lookup("R").Hidden = true
}
