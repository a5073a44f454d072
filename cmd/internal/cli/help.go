package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
)

// refuseUnknownTopics makes a request for help fail if it names a command that there is not, as in
// "pfs help nope" and "pfs nope --help". Left alone, cobra shows some other help and succeeds.
// Its help function can't fail, so outcome gives the error once the command has run.
func refuseUnknownTopics(root *cobra.Command) (outcome func() error) {
	root.InitDefaultHelpCmd()
	for _, sub := range root.Commands() {
		if sub.Name() == "help" {
			sub.Args = func(_ *cobra.Command, words []string) error {
				topic, rest, _ := root.Find(words) // rest shows any mistake
				return checkTopic(topic, rest)
			}
		}
	}
	var failure error
	show := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		if cmd.Annotations[onlyGroups] != "" {
			failure = checkTopic(cmd, cmd.Flags().Args())
		}
		if failure == nil {
			show(cmd, args)
		}
	})
	return func() error { return failure }
}

// onlyGroups annotates a command that does nothing but hold others.
const onlyGroups = "only-groups"

func checkTopic(cmd *cobra.Command, rest []string) error {
	if len(rest) == 0 || slices.Contains(cmd.ValidArgs, rest[0]) {
		return nil
	}
	return usageError(cmd, fmt.Errorf("unknown command %q for %q", rest[0], cmd.CommandPath()))
}
