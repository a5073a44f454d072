// Package release builds the programs of the first release from this repository's history.
package release

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/pfs/pfs/internal/testenv"
)

const commit = "d0cf0e8d1690d184c58094a096f2e7e23b74d801"

var errNoHistory = errors.New("needs git, and a clone whose history has the release, " + commit)

// Programs returns a folder with the release's pfs, pfsd and pfsmount. They are
// kept in the user's cache, so only the first run builds them.
func Programs(t testenv.T) string {
	t.Helper()
	dir, err := programs()
	if errors.Is(err, errNoHistory) {
		testenv.Missing(t, err.Error())
	} else if err != nil {
		t.Fatalf("building the release: %v", err)
	}
	return dir
}

var programs = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "pfs-test", commit+"-"+runtime.GOARCH)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	return dir, build(dir)
})

// build makes dir appear whole or not at all, since other tests may be looking for it.
func build(dir string) error {
	top, err := exec.Command("git", "rev-parse", "--show-toplevel").Output()
	if err != nil {
		return errNoHistory
	}
	archive, err := exec.Command("git", "-C", strings.TrimSpace(string(top)), "archive", commit).Output()
	if err != nil {
		return errNoHistory
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	source, err := os.MkdirTemp(filepath.Dir(dir), "source-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(source)
	unpack := exec.Command("tar", "-x")
	unpack.Stdin = bytes.NewReader(archive)
	for _, cmd := range []*exec.Cmd{unpack, exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", "bin/", "./cmd/...")} {
		cmd.Dir = source
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w\n%s", cmd, err, out)
		}
	}
	if err := os.Rename(filepath.Join(source, "bin"), dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
