package libpfs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

const source = "../../client/libpfs"

// builds is the folder for what is compiled once.
var builds string

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	builds = filepath.Join(os.TempDir(), fmt.Sprint("pfs-libpfs-", os.Getpid()))
	code := m.Run()
	_ = os.RemoveAll(builds)
	os.Exit(code)
}

// A flavour is one build of the library, which is installed in a folder of its name, and of the
// program in testdata.
type flavour struct {
	name  string
	build func() error
}

var (
	sanitized = newFlavour("sanitized", "-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all", "")
	// The static program runs where there is no other file.
	static = newFlavour("static", "-O2", "-static")
)

func newFlavour(name, cflags, ldflags string) flavour {
	const script = `make -s -C "$1" install PREFIX="$2" BUILD="$2/build" CFLAGS="$3" &&
		cc -std=c11 -Wall -Wextra -Werror $3 $4 -I"$2/include" -o "$2/check" testdata/*.c "$2/lib/libpfs.a" \
			-pthread -Wl,--wrap=preadv64,--wrap=pwritev64,--wrap=fgetxattr,--wrap=fsetxattr`
	return flavour{name, sync.OnceValue(func() error {
		if out, err := exec.Command("sh", "-c", script, "build", source, filepath.Join(builds, name), cflags, ldflags).CombinedOutput(); err != nil {
			return fmt.Errorf("building libpfs: %w\n%s", err, out)
		}
		return nil
	})}
}

// path returns a path in the flavour's folder, once that has been built.
func (f flavour) path(t *testing.T, elem string) string {
	t.Helper()
	testenv.Program(t, "make")
	testenv.Program(t, "cc")
	expect.NoError(t, f.build())
	return filepath.Join(builds, f.name, elem)
}

// A rig is a cluster with two mounts, for a test that is parallel.
type rig struct {
	*cluster.Cluster
	t    *testing.T
	a, b *cluster.Mount
}

func start(t *testing.T, mountFlags ...string) rig {
	t.Helper()
	t.Parallel()
	testenv.FUSE(t)
	sanitized.path(t, "check")
	c := cluster.Start(t, cluster.Config{Servers: 3})
	return rig{c, t, c.Mount(mountFlags...), c.Mount(mountFlags...)}
}

// check runs a part of the program, and returns its output.
func (r rig) check(args ...string) string {
	r.t.Helper()
	return r.Run(slices.Concat([]string{sanitized.path(r.t, "check")}, args)...)
}

// A pattern is count pieces of a file, each of which begins a stride after the one before it.
type pattern struct{ offset, length, stride, count int }

// args returns the arguments by which the program reads or writes the pattern.
func (p pattern) args(verb, file string, letter byte) []string {
	return []string{"strided", verb, file, fmt.Sprint(p.offset), fmt.Sprint(p.length), fmt.Sprint(p.stride), fmt.Sprint(p.count), string(letter)}
}

// listed is what the program prints if it has moved the whole pattern as a list, and all is the letter.
func (p pattern) listed(letter byte) string {
	return fmt.Sprintf("%d bytes, %[1]d of %c, as a list", p.length*p.count, letter)
}

// over returns what a file holds once the pattern has been filled with a letter.
func (p pattern) over(file []byte, letter byte) []byte {
	file = slices.Concat(file, make([]byte, max(0, p.offset+p.stride*(p.count-1)+p.length-len(file))))
	for i := range p.count * p.length {
		file[p.offset+i/p.length*p.stride+i%p.length] = letter
	}
	return file
}

func (r rig) write(file string, p pattern, letter byte) {
	r.t.Helper()
	expect.Equal(r.t, "the write", r.check(p.args("write", file, letter)...), p.listed(letter))
}

func (r rig) read(file string, p pattern, letter byte) {
	r.t.Helper()
	expect.Equal(r.t, "the read", r.check(p.args("read", file, letter)...), p.listed(letter))
}

// refusedBy is what the program prints if the mount has refused its list.
func refusedBy(errno syscall.Errno) string { return fmt.Sprintf("errno %d, as a list", errno) }

var (
	// comb is too long for an inline file, and too short for the hidden node.
	comb = pattern{offset: 100, length: 300, stride: 1000, count: 200}
	// rake takes two transfers.
	rake = pattern{offset: 7, length: 1000, stride: 1100, count: 5000}
)
