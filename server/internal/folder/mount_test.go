package folder

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
)

func TestMountChangesOnlyWithTheSuperblock(t *testing.T) {
	testenv.Root(t)
	for _, kind := range []string{"ext4", "xfs"} {
		t.Run(kind, func(t *testing.T) {
			image, disk, bound := filepath.Join(t.TempDir(), "image"), t.TempDir(), t.TempDir()
			check(t, os.WriteFile(image, nil, 0o600))
			check(t, os.Truncate(image, 320<<20))
			if out, err := exec.Command(testenv.Program(t, "mkfs."+kind), "-q", image).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			mountOf := func(dir string) string {
				f, err := Open(filepath.Join(dir, "data"), IO)
				check(t, err)
				defer f.Close()
				return f.Mount()
			}
			seen := map[string]bool{"": true}
			for range 3 {
				func() {
					if out, err := exec.Command("mount", "-o", "loop", image, disk).CombinedOutput(); err != nil {
						testenv.Missing(t, "a loop device with "+kind+": "+string(out))
					}
					defer func() { check(t, unix.Unmount(disk, 0)) }()
					check(t, unix.Mount(disk, bound, "", unix.MS_BIND, ""))
					defer func() { check(t, unix.Unmount(bound, 0)) }()
					id := mountOf(disk)
					if other := mountOf(bound); other != id || seen[id] {
						t.Errorf("the mount is %q and its bind mount %q, after %v", id, other, seen)
					}
					seen[id] = true
				}()
			}
		})
	}
}
