package scripts

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/test/internal/cluster"
)

var (
	helpFlag    = regexp.MustCompile(`(?m)^  (?:-\w,|   ) --([a-z0-9-]+)`)
	helpCommand = regexp.MustCompile(`(?m)^  ([a-z]+) +[A-Z][a-z]`)
)

func listed(pattern *regexp.Regexp, help string, except ...string) (names []string) {
	for _, match := range pattern.FindAllStringSubmatch(help, -1) {
		if !slices.Contains(except, match[1]) {
			names = append(names, match[1])
		}
	}
	return slices.Sorted(slices.Values(names))
}

func TestEveryCommandHasItsSectionAndAVersion(t *testing.T) {
	t.Parallel()
	box, unseen := cluster.NewSandbox(t), maps.Clone(settings.Sections)
	onPath := []string{"env"}
	var visit func(command ...string)
	visit = func(command ...string) {
		section, help := strings.Join(command, "."), box.Run(slices.Concat(onPath, command, []string{"--help"})...)
		flags := listed(helpFlag, help, "config", "help", "version")
		for _, sub := range listed(helpCommand, help, "completion", "help") {
			flags = nil // they belong in the sections below
			visit(slices.Concat(command, []string{sub})...)
		}
		if keys, known := unseen[section]; !known || !slices.Equal(flags, slices.Sorted(strings.FieldsSeq(keys))) {
			t.Errorf("%s has the flags %v, and settings.Sections has %q (%v)", command, flags, keys, known)
		}
		delete(unseen, section)
		if got := box.Run(slices.Concat(onPath, command, []string{"--version"})...); !strings.HasPrefix(got, command[0]+" version ") {
			t.Errorf("%s --version gave %q", command, got)
		}
	}
	for _, program := range []string{"pfs", "pfsd", "pfsmount", "pfscsi"} {
		visit(program)
	}
	if len(unseen) > 0 {
		t.Errorf("no command has the sections %v", unseen)
	}
}
