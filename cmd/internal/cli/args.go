package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"
)

const many = math.MaxInt

// takes checks the number of arguments, and answers a wrong one with the usage.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		usage := strings.TrimSuffix(cmd.UseLine(), " [flags]")
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing: the usage is %s", usage)
		case len(args) > most:
			return fmt.Errorf("%q is one argument too many: the usage is %s", args[most], usage)
		}
		return nil
	}
}
