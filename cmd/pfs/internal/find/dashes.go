package find

import (
	"slices"
	"strings"
)

// oneDash has the options that find(1) writes with one dash, and that mean the same here.
var oneDash = []string{"-name", "-iname", "-type", "-user", "-group", "-print0", "-delete"}

// Respell returns the arguments of pfs with two dashes before those options, if the command is find.
func Respell(args []string) []string {
	if len(args) == 0 || args[0] != "find" {
		return args
	}
	args, flags := slices.Clone(args), Command().Flags()
	for i := 1; i < len(args) && args[i] != "--"; i++ {
		if slices.Contains(oneDash, args[i]) {
			args[i] = "-" + args[i]
		}
		if name, long := strings.CutPrefix(args[i], "--"); long && flags.Lookup(name) != nil && flags.Lookup(name).NoOptDefVal == "" {
			i++ // its value stays as it is, even if that is "-delete"
		}
	}
	return args
}
