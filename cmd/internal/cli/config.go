package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pfs/pfs/internal/settings"
)

// A flag that is not typed is looked up under its command's name, because --dir
// or --listen means another thing to each: pfsd io --dir is PFS_IO_DIR, or dir in
// the section [pfsd.io]. The --meta and --key that all commands share are left to
// package settings, so that a command can tell them from ones meant for it.

// shared are the variables that come before a section's value for the same flag.
var shared = map[string]string{"meta": settings.MetaVar, "key": settings.KeyVar}

// filledIn annotates a flag whose value was not typed.
const filledIn = "filled-in"

// Typed reports whether a flag was on the command line.
func Typed(flags *pflag.FlagSet, name string) bool {
	return flags.Changed(name) && flags.Lookup(name).Annotations[filledIn] == nil
}

func section(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", ".") }

func variable(section, flag string) string {
	words := strings.Split(section, ".")
	if len(words) == 1 {
		words[0] = strings.TrimPrefix(words[0], "pfs")
	} else {
		words = words[1:]
	}
	return strings.ToUpper(strings.ReplaceAll("pfs_"+strings.Join(words, "_")+"_"+flag, "-", "_"))
}

// settable returns the flags of cmd that may come from elsewhere.
func settable(cmd *cobra.Command) (flags []*pflag.Flag) {
	add := func(f *pflag.Flag) {
		if !f.Hidden && !slices.Contains([]string{"config", "help", "version"}, f.Name) {
			flags = append(flags, f)
		}
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	return flags
}

// fillIn sets the flags that were not typed, from the environment and the config file.
func fillIn(cmd *cobra.Command) error {
	if path := cmd.Flag("config").Value.String(); path != "" {
		if err := os.Setenv(settings.ConfigVar, path); err != nil {
			return err
		}
	}
	file, err := settings.Load()
	if err != nil {
		return err
	}
	if err := checkFile(file); err != nil {
		return fmt.Errorf("config file %s: %w", file.Path, err)
	}
	for _, f := range settable(cmd) {
		value, source := lookUp(cmd, f, file)
		if f.Changed || value == "" {
			continue
		}
		if err := cmd.Flags().Set(f.Name, value); err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		if err := cmd.Flags().SetAnnotation(f.Name, filledIn, []string{source}); err != nil {
			return err
		}
	}
	return nil
}

func lookUp(cmd *cobra.Command, f *pflag.Flag, file settings.File) (value, source string) {
	if name := variable(section(cmd), f.Name); settings.Env(name) != "" || settings.Env(shared[f.Name]) != "" {
		return settings.Env(name), name
	}
	key := section(cmd) + "." + f.Name
	value = file.Values[key]
	if kind, _ := pflag.UnquoteUsage(f); kind == "file" || kind == "folder" {
		value = file.Locate(value)
	}
	return value, fmt.Sprintf("config file %s: %s", file.Path, key)
}

// configure makes every command fill in its flags before it looks at its arguments,
// and say so in its help.
func configure(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		configure(sub)
	}
	if cmd.HasAvailableSubCommands() {
		return
	}
	check := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if err := fillIn(cmd); err != nil || check == nil {
			return err
		}
		return check(cmd, args)
	}
	for _, f := range settable(cmd) {
		if shared[f.Name] == "" && !slices.Contains(oneRun, f.Name) {
			if cmd.Long == "" {
				cmd.Long = cmd.Short + "."
			}
			cmd.Long += fmt.Sprintf("\n\nA flag may also be set in the config file, under [%s], or in the\nenvironment, as %s is for --%s.",
				section(cmd), variable(section(cmd), f.Name), f.Name)
			return
		}
	}
}
