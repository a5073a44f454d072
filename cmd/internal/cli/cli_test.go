package cli

import (
	"errors"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestMistakesGiveOneLine(t *testing.T) {
	for args, want := range map[string]string{
		"grup":                 `tool: unknown command "grup" for "tool"; see tool --help`,
		"group fial":           `tool: unknown command "fial" for "tool group"; see tool group --help`,
		"help nope":            `tool: unknown command "nope" for "tool"; see tool --help`,
		"help group nope":      `tool: unknown command "nope" for "tool group"; see tool group --help`,
		"help group fail nope": `tool: unknown command "nope" for "tool group fail"; see tool group fail --help`,
		"nope --help":          `tool: unknown command "nope" for "tool"; see tool --help`,
		"group nope -h":        `tool: unknown command "nope" for "tool group"; see tool group --help`,
		"group fail postgres://pfs:ses@me@db/pfs": `tool: first; postgres://pfs:xxxxx@db/pfs`,
		"group fail a password=sesame":            `tool: "password=xxxxx" is one argument too many: the usage is tool group fail WORD; see tool group fail --help`,
		"group fail":                              `tool: WORD is missing: the usage is tool group fail WORD; see tool group fail --help`,
		"group fail -v a":                         `tool: unknown shorthand flag: 'v' in -v; see tool group fail --help`,
		"group fail --no":                         `tool: unknown flag: --no; see tool group fail --help`,
		"group fail é\x1b[2J\r\u202e":             `tool: first; é\x1b[2J\r\u202e`,
	} {
		root, group := &cobra.Command{Use: "tool"}, &cobra.Command{Use: "group"}
		group.AddCommand(&cobra.Command{Use: "fail WORD", Args: Takes("WORD"), RunE: func(_ *cobra.Command, args []string) error {
			return errors.Join(errors.New("first"), errors.New(args[0]))
		}})
		root.AddCommand(group)
		var out strings.Builder
		root.SetOut(&out)
		root.SetErr(&out)
		root.SetArgs(strings.Split(args, " "))
		if status := Run(t.Context(), root); status != 1 || out.String() != want+"\n" {
			t.Errorf("%q: status %d and %q, want %q", args, status, out.String(), want)
		}
	}
}
