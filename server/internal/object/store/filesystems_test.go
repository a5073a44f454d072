package store

import (
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/loop"
)

var dirFlag = flag.String("dir", "", "run the tests that use a real disk, and only those, in this folder")

// TestOnEachFilesystem runs the package's tests again on each, as far as they use a real disk.
func TestOnEachFilesystem(t *testing.T) {
	if *dirFlag != "" {
		t.Skip("this is one of those runs")
	}
	for name, f := range map[string]struct {
		kind    string
		size    int64
		options []string
	}{
		"ext4": {"ext4", 2 << 30, []string{"-b", "4096"}},
		// The store lets XFS speculate only where it has much room.
		"small XFS": {"xfs", 2 << 30, nil},
		"large XFS": {"xfs", 100 << 30, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			self, err := os.Executable()
			must(t, err)
			output, err := exec.CommandContext(t.Context(), self, "-test.v", "-test.short", "-dir", loop.Mount(t, f.kind, f.size, f.options...)).CombinedOutput()
			if err != nil || !strings.Contains(string(output), "--- PASS: TestOnlyWrittenBytesAreUsed") {
				t.Fatalf("%v:\n%s", err, output)
			}
		})
	}
}
