package find

import (
	"fmt"
	"slices"
	"strings"
)

// oneDash has the options that find(1) writes with one dash, and that mean the same here.
var oneDash = []string{"-name", "-iname", "-type", "-user", "-group", "-print0", "-delete"}

// widens has those of which a second selects more here, and less for find(1). It gives each its kind.
var widens = map[string]string{"-name": "-name", "-iname": "-name", "-type": "-type"}

// Respell returns the arguments of pfs with two dashes before those options, if the command is find.
// The command must not run if there is a refusal.
func Respell(args []string) (_ []string, refusal error) {
	if len(args) == 0 || args[0] != "find" {
		return args, nil
	}
	args, flags, seen := slices.Clone(args), Command().Flags(), map[string]bool{}
	for i := 1; i < len(args) && args[i] != "--"; i++ {
		if kind, ok := widens[args[i]]; ok {
			if seen[kind] {
				refusal = fmt.Errorf("%s may be given only once, since find would want all to match: write -%[1]s to match any of several", kind)
			}
			seen[kind] = true
		}
		if slices.Contains(oneDash, args[i]) {
			args[i] = "-" + args[i]
		}
		if name, long := strings.CutPrefix(args[i], "--"); long && flags.Lookup(name) != nil && flags.Lookup(name).NoOptDefVal == "" {
			i++ // its value stays as it is, even if that is "-delete"
		}
	}
	return args, refusal
}
