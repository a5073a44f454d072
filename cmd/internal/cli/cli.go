// Package cli holds what the commands share: how they run, fail and log, and where
// their flags come from.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/telemetry/version"
)

// Run is [Main] without the signals. It returns the exit status.
func Run(ctx context.Context, root *cobra.Command) int {
	prepare(root)
	explainCompletion(root)
	helpFailure := refuseUnknownTopics(root)
	cmd, err := root.ExecuteContextC(ctx)
	if err = cmp.Or(err, helpFailure()); err != nil {
		if rpc.Temporary(err) {
			err = fmt.Errorf("%w; check the address, and that the server is running", err)
		}
		printFailure(cmd, err)
		if e, ok := errors.AsType[statusError](err); ok {
			return e.status
		}
		return 1
	}
	return 0
}

// prepare adds what every program has.
func prepare(root *cobra.Command) {
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(usageError)
	// cobra's own flag would take -v too, and pfs cp -v would succeed without copying.
	root.PersistentFlags().Bool("version", false, "print the version")
	root.SetVersionTemplate(root.Name() + " version {{.Version}}\n")
	giveVersion(root)
	explainMistakes(root)
	if _, hasSection := settings.Sections[root.Name()]; hasSection {
		root.PersistentFlags().String("config", "", "config `file` (or $"+settings.ConfigVar+"; default ~/.config/pfs/pfs.toml, or else "+settings.SystemFile+")")
		configure(root)
	}
}

func giveVersion(cmd *cobra.Command) {
	cmd.Version = version.String()
	for _, sub := range cmd.Commands() {
		giveVersion(sub)
	}
}

type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

// WithStatus makes a command that fails with err exit with that status, and not 1.
func WithStatus(err error, status int) error {
	if err == nil {
		return nil
	}
	return statusError{err, status}
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

// explainMistakes makes wrong arguments point to the help. Left alone, cobra
// answers a mistyped subcommand of a subcommand with help and success.
func explainMistakes(cmd *cobra.Command) {
	if !cmd.Runnable() && cmd.HasSubCommands() {
		cmd.Args, cmd.Annotations = cobra.NoArgs, map[string]string{onlyGroups: "true"}
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if err := check(cmd, args); err != nil {
				return usageError(cmd, err)
			}
			return nil
		}
	}
	for _, sub := range cmd.Commands() {
		explainMistakes(sub)
	}
}

// explainCompletion keeps the help from being saved as a mistyped shell's completions.
func explainCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd(os.Args[1:]...)
	for _, sub := range root.Commands() {
		if sub.Name() == "completion" {
			explainMistakes(sub)
		}
	}
}
