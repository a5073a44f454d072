package compat

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
)

var (
	add  = flag.Bool("add", false, "add what is new to the lists in testdata")
	from = flag.String("from", "../..", "the checkout whose code is read and built")
)

// wantListed compares lines with a list. -add never takes a line away.
func wantListed(t *testing.T, path string, lines []string) {
	text, err := os.ReadFile(path)
	expect.NoError(t, err)
	listed := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range listed {
		if !slices.Contains(lines, line) {
			t.Errorf("released, and now gone or changed: %s", line)
		}
	}
	if *add {
		all := slices.Compact(slices.Sorted(slices.Values(append(listed, lines...))))
		expect.NoError(t, os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644))
		return
	}
	for _, line := range lines {
		if !slices.Contains(listed, line) {
			t.Errorf("new, and promised for ever once -add lists it: %s", line)
		}
	}
}
