package main

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/settings"
)

// A daemon passes its settings on as arguments, so that the next one needs neither the same
// environment nor the same config file, nor the same current folder.

var (
	// passedOn are the flags that are passed on as they are. Those that name the cluster are worked out.
	passedOn = []string{"subfolder", "options", "timeout", "hard", "memory", "metrics", "log-format", "restart"}
	// fixed are those that can't change while the mount lasts.
	fixed = []string{"subfolder", "options", "dir"}
)

func argument(name, value string) string { return "--" + name + "=" + value }

// arguments returns the flags of a daemon like this one, given those of its cluster, and its mount point.
func arguments(set *pflag.FlagSet, dir string, cluster ...string) []string {
	for _, name := range passedOn {
		cluster = append(cluster, argument(name, set.Lookup(name).Value.String()))
	}
	return append(cluster, "--", dir)
}

// valuesOf returns the flags among a daemon's arguments.
func valuesOf(args []string) map[string]string {
	values := map[string]string{}
	for _, arg := range args[:max(slices.Index(args, "--"), 0)] {
		name, value, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		values[name] = value
	}
	return values
}

// inheritFlags gives each flag that was not typed the value that it has in the predecessor.
func (f *flags) inheritFlags(set *pflag.FlagSet) error {
	values := valuesOf(f.predecessor.Arguments)
	_, f.isEmbedded = values["dir"]
	if err := f.checkSameMount(set, values, cli.Typed); err != nil {
		return err
	}
	if !cli.Typed(set, "options") {
		f.mount.Options = nil // which a value adds to
	}
	for name, value := range values {
		if set.Lookup(name) == nil {
			return fmt.Errorf("the mount's daemon has --%s, which this pfsmount does not know: use a newer one", name)
		}
		if !cli.Typed(set, name) {
			if err := set.Set(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkSameMount fails if a flag that counts asks for another mount than a daemon with those values has.
func (f *flags) checkSameMount(set *pflag.FlagSet, values map[string]string, counts func(*pflag.FlagSet, string) bool) error {
	for _, name := range []string{"meta", "key", "dir", "listen"} {
		if _, has := values[name]; !has && cli.Typed(set, name) {
			return fmt.Errorf("--%s does not fit this mount, which can't change between an embedded cluster and a named one", name)
		}
	}
	for _, name := range fixed {
		was, has := values[name]
		if has && counts(set, name) && !sameValue(name, set.Lookup(name).Value.String(), was) {
			return fmt.Errorf("--%s can't change at a take-over, and is %q for this mount: leave it out", name, was)
		}
	}
	return nil
}

func sameValue(name, typed, was string) bool {
	switch name {
	case "dir":
		return sameFolder(cmp.Or(typed, settings.EmbeddedDir()), was)
	case "subfolder":
		return path.Clean("/"+typed) == path.Clean("/"+was)
	}
	return typed == was
}

func sameFolder(a, b string) bool {
	first, err := os.Stat(a)
	second, _ := os.Stat(b) // SameFile takes nil
	return err == nil && os.SameFile(first, second)
}
