// Package loop gives a test a real filesystem of its own, on a loop device.
package loop

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
)

// Mount makes a filesystem of that kind and size, with further options for mkfs, and returns a path
// to its root. No mount table has it, so it goes with the test's process, however that ends.
func Mount(t testing.TB, kind string, size int64, options ...string) string {
	t.Helper()
	testenv.Root(t)
	testenv.Loop(t, kind)
	dir := t.TempDir()
	image, point := filepath.Join(dir, "image"), filepath.Join(dir, "point")
	if err := errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, size), os.Mkdir(point, 0o700)); err != nil {
		t.Fatal(err)
	}
	mkfs := append([]string{testenv.Program(t, "mkfs."+kind), "-q"}, append(options, image)...)
	for _, command := range [][]string{mkfs, {"mount", "-o", "loop", image, point}} {
		if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v: %s", command, err, output)
		}
	}
	root, err := os.Open(point)
	if err := errors.Join(err, unix.Unmount(point, unix.MNT_DETACH)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { root.Close() })
	return fmt.Sprintf("/proc/%d/fd/%d/", os.Getpid(), root.Fd())
}
