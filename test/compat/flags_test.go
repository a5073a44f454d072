package compat

import (
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/settings"
)

// The sections of the config file are the commands, and their keys the flags.
func TestCommandsAndFlagsStay(t *testing.T) {
	var lines []string
	for section, keys := range settings.Sections {
		command := strings.ReplaceAll(section, ".", " ")
		lines = append(lines, command)
		for key := range strings.FieldsSeq(keys) {
			lines = append(lines, command+" --"+key)
		}
	}
	wantListed(t, "testdata/flags.txt", lines)
}
