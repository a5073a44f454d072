package cluster

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// A workshop is the folder of one test binary: the commands, and every sandbox.
type workshop struct {
	dir string
	// lifeline is closed by the kernel when the test binary ends, however it does.
	lifeline io.Closer
}

func (w workshop) bin() string { return filepath.Join(w.dir, "bin") }

// janitor waits for the end of its input, and then thaws, unmounts and removes
// everything in the folder $1.
const janitor = `
cat
for attempt in 1 2 3 4 5; do
	tac /proc/self/mounts | while read -r device point _; do
		point=$(printf %b "$point")
		case $device:$point in /dev/loop*:"$1"/*) fsfreeze -u "$point" ;; esac
		case $point in "$1"/*) umount -cl "$point" || fusermount3 -uz "$point" ;; esac
	done
	rm -rf --one-file-system "$1" && exit
	sleep 1
done`

var openWorkshop = sync.OnceValues(func() (w workshop, err error) {
	if w.dir = os.Getenv(workshopVar); w.dir != "" {
		return w, nil
	}
	if w.dir, err = os.MkdirTemp("", "pfs-test-"); err != nil {
		return w, err
	}
	if w.dir, err = filepath.EvalSymlinks(w.dir); err != nil {
		return w, err
	}
	// Tests run programs as other users, too.
	if err := os.Chmod(w.dir, 0o755); err != nil {
		return w, err
	}
	cmd := exec.Command("sh", "-c", janitor, "janitor", w.dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of Ctrl-C
	if w.lifeline, err = cmd.StdinPipe(); err != nil {
		return w, err
	}
	if err := cmd.Start(); err != nil {
		return w, err
	}
	return w, build(w.bin())
})

// Race reports whether the tests, and so the commands, have the race detector.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func build(bin string) error {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("go env GOMOD: %w", err)
	}
	module := filepath.Dir(strings.TrimSpace(string(goMod)))
	if err := link(module, bin); err != nil {
		return fmt.Errorf("building the commands: %w", err)
	}
	if err := os.Symlink("pfsmount", filepath.Join(bin, "mount.pfs")); err != nil {
		return err
	}
	// go test reuses a result unless something that the test itself read has
	// changed, so read the folders that the commands came from.
	return filepath.WalkDir(module, func(path string, entry fs.DirEntry, _ error) error {
		if path != module && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	})
}

// link brings a checkout's commands up to date in the user's cache, and copies them to bin. Go does
// not cache what it has linked, so each test binary would otherwise spend seconds on the same work.
func link(module, bin string) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	flavour := sha256.Sum256(fmt.Append(nil, module, Race(), os.Getenv("CGO_ENABLED")))
	linked := filepath.Join(cache, "pfs-test", fmt.Sprintf("commands-%x", flavour[:8]))
	if err := os.MkdirAll(linked, 0o755); err != nil {
		return err
	}
	lock, err := os.Open(linked)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	for _, cmd := range []*exec.Cmd{
		exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", fmt.Sprint("-race=", Race()), "-o", linked+"/", "./cmd/..."),
		// Hard links stay as they are, since go build replaces a file and never writes into it.
		exec.Command("sh", "-c", `cp -Rl "$0" "$1" || cp -RT --remove-destination "$0" "$1"`, linked, bin),
	} {
		cmd.Dir = module
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, out)
		}
	}
	return nil
}
