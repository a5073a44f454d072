package client_test

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/test/pfstest"
)

const module = "github.com/pfs/pfs"

// run runs a program in dir, with no network for the go command.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, program), args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func TestOutsideModuleLinksOnlyTheClient(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// It asks for the same versions as this module, which are in the module cache.
	for _, name := range []string{"../go.mod", "../go.sum", "testdata/outside/main.go"} {
		check(t, os.WriteFile(filepath.Join(dir, filepath.Base(name)), must(os.ReadFile(name)), 0o644))
	}
	run(t, dir, "go", "mod", "edit", "-module=example.com/outside", "-require="+module+"@v0.0.0", "-replace="+module+"="+must(filepath.Abs("..")))
	run(t, dir, "go", "build", "-buildvcs=false", "-o", "outside")

	program, cluster := filepath.Join(dir, "outside"), pfstest.Start(t)
	if out := run(t, dir, program, cluster.Addr, cluster.KeyFile); out != "" {
		t.Errorf("the client is not silent: %q", out)
	}
	wantContent(t, cluster.Dial(t), "outside", []byte("a\x00b\x00c"))
	for _, dep := range must(buildinfo.ReadFile(program)).Deps {
		for _, heavy := range []string{"go-fuse", "pebble", "pgx", "cobra", "prometheus"} {
			if strings.Contains(dep.Path, heavy) {
				t.Errorf("the program links %s", dep.Path)
			}
		}
	}
}
