package libpfs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
)

// shell runs a script with arguments from $1 on, and returns its output.
func shell(t *testing.T, script string, args ...string) string {
	t.Helper()
	out, err := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// install runs make install. It takes what another test may have compiled already.
func install(t *testing.T, variables ...string) {
	t.Helper()
	shell(t, `make -s install "$@"`, append(variables, "-C", source, "BUILD="+static.path(t, "build"))...)
}

func text(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	expect.NoError(t, err)
	return string(data)
}

// functions returns the sorted names that the first group of a pattern matches.
func functions(pattern, text string) (names []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	slices.Sort(names)
	return names
}

func declared(t *testing.T) []string {
	names := functions(`(?m)^\w+ (pfs_\w+)\(`, text(t, source, "pfs.h"))
	if !slices.Contains(names, "pfs_read_list") {
		t.Fatalf("pfs.h seems to declare only %v", names)
	}
	return names
}

func TestProgramsLinkWithWhatIsInstalled(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "pkg-config")
	testenv.Program(t, "c++")
	plain, spaced, staged, stage := t.TempDir(), filepath.Join(t.TempDir(), "R&D's  tools"), filepath.Join(t.TempDir(), "usr"), t.TempDir()
	install(t, "PREFIX="+plain)
	install(t, "PREFIX="+spaced)
	install(t, "PREFIX="+staged, "DESTDIR="+stage)
	expect.NoError(t, os.Rename(stage+staged, staged)) // as a package manager would
	for _, prefix := range []string{plain, spaced, staged} {
		shell(t, `cd "$1"; ls -L include/pfs.h include/pfs.f90 lib/libpfs.so lib/libpfs.so.1 lib/libpfs.a lib/pkgconfig/pfs.pc share/man/man3/libpfs.3`, prefix)
		for _, compiler := range []string{"cc -std=c99", "c++ -x c++", "cc -static"} {
			dir := t.TempDir()
			// pkg-config quotes its output for a shell.
			shell(t, `flags=$(PKG_CONFIG_PATH="$1/lib/pkgconfig" pkg-config --cflags --libs pfs)
				eval "$3 -Wall -Wextra -Wpedantic -Werror -o \"\$2/user\" testdata/installed/user.c $flags"
				LD_LIBRARY_PATH="$1/lib" "$2/user" "$2/file"`, prefix, dir, compiler)
			expect.Equal(t, compiler+" with "+prefix, text(t, dir, "file"), "a\x00b\x00c")
		}
	}
}

func TestABuildFolderWithASpaceIsRefused(t *testing.T) {
	out, err := exec.Command(testenv.Program(t, "make"), "-n", "-C", source, "BUILD="+t.TempDir()+"/a b").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "a space in its name") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestLibraryAndFortranModuleHaveWhatTheHeaderDeclares(t *testing.T) {
	t.Parallel()
	want := strings.Join(declared(t), " ")
	symbols := shell(t, `nm -D --defined-only "$1"`, static.path(t, "lib/libpfs.so"))
	// The one absolute symbol is the name of the version.
	expect.Equal(t, "the exported names", strings.Join(functions(`(?m)^\w+ [^A] (\w+)`, symbols), " "), want)
	expect.Equal(t, "the functions of pfs.f90", strings.Join(functions(`function (\w+)\(`, text(t, source, "pfs.f90")), " "), want)
}

func TestEveryFunctionHasAManualPage(t *testing.T) {
	t.Parallel()
	man := testenv.Program(t, "man")
	for _, name := range declared(t) {
		page := shell(t, `MANWIDTH=80 "$1" --warnings -M "$2" 3 "$3"`, man, static.path(t, "share/man"), name)
		if !strings.Contains(page, name+"(int fd") || strings.Contains(page, "warning") {
			t.Errorf("man %s shows:\n%s", name, page)
		}
	}
}
