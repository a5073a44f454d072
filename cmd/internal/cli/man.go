//go:build man

package cli

import (
	"log"
	"os"
	"regexp"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"
)

// Main, in a build with the tag man, writes the program's manual pages of the section
// in its first argument to the folder in its second.
func Main(root *cobra.Command) {
	prepare(root)
	root.DisableAutoGenTag = true
	escape(root)
	if err := doc.GenManTree(root, &doc.GenManHeader{Section: os.Args[1], Source: "pfs " + root.Version, Manual: "pfs"}, os.Args[2]); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

var markup = regexp.MustCompile(`[*_<>\[\]\\~]`)

// escape keeps help from being read as Markdown.
func escape(cmd *cobra.Command) {
	cmd.Long = markup.ReplaceAllString(cmd.Long, `\$0`)
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		_, usage := pflag.UnquoteUsage(f)
		f.Usage = markup.ReplaceAllString(usage, `\$0`)
	})
	for _, sub := range cmd.Commands() {
		escape(sub)
	}
}
