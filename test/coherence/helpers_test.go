package coherence

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// A test that mostly waits runs apart. Otherwise a process that it starts would briefly hold
// the open files of the others, and so delay their last close. A test that spins, or that
// needs the processors for its races, is not parallel at all.
func TestMain(m *testing.M) {
	testenv.Overlap(4)
	os.Exit(m.Run())
}

const (
	kib = 1 << 10
	mib = 1 << 20
)

func newRand(seed uint64, stream int) *rand.Rand { return rand.New(rand.NewPCG(seed, uint64(stream))) }

// rounds returns n, or a quarter of it under -short.
func rounds(n int) int {
	if testing.Short() {
		return (n + 3) / 4
	}
	return n
}

func start(t *testing.T, config cluster.Config) *cluster.Cluster {
	t.Helper()
	testenv.FUSE(t)
	config.Servers = 3
	return cluster.Start(t, config)
}

// A folder is the path of a folder on one mount.
type folder string

func (f folder) at(name string) string { return string(f) + "/" + name }

// A scene is a test of one new folder, as two mounts show it.
type scene struct {
	name string
	run  func(t *testing.T, a, b folder)
}

func play(t *testing.T, scenes ...scene) { playWith(t, nil, scenes...) }

// playWith gives both mounts these flags.
func playWith(t *testing.T, flags []string, scenes ...scene) {
	c := start(t, cluster.Config{})
	a, b := c.Mount(flags...), c.Mount(flags...)
	for _, s := range scenes {
		t.Run(s.name, func(t *testing.T) {
			check(t, os.Mkdir(a.Path(s.name), 0o755))
			s.run(t, folder(a.Path(s.name)), folder(b.Path(s.name)))
		})
	}
}

var (
	check = expect.NoError
	put   = cluster.Put
	open  = cluster.Open
)

func errorOf[T any](_ T, err error) error { return err }

func wantAt(t *testing.T, f *os.File, off int64, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	n, err := f.ReadAt(got, off)
	if !errors.Is(err, io.EOF) {
		check(t, err)
	}
	check(t, expect.SameBytes(got[:n], want))
}

func wantNames(t *testing.T, dir folder, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(string(dir))
	check(t, err)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s lists %q, want %q", dir, got, want)
	}
}

func stat(t *testing.T, path string) (st unix.Stat_t) {
	t.Helper()
	check(t, unix.Stat(path, &st))
	return st
}

func fill(value, n int) []byte { return bytes.Repeat([]byte{byte(value)}, n) }

// pattern returns the bytes at an offset of an endless file that has no zeros.
func pattern(off int64, n int) []byte {
	p := make([]byte, n)
	for i := range p {
		p[i] = byte((off+int64(i))%251 + 1)
	}
	return p
}
