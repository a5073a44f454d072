package coherence

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/test/internal/cluster"
)

// No test here is parallel: a process that one test starts would briefly hold the
// open files of the others, and so delay their last close.

const (
	kib = 1 << 10
	mib = 1 << 20
)

var seed = flag.Uint64("seed", rand.Uint64(), "seed of the random tests")

func newRand(stream int) *rand.Rand { return rand.New(rand.NewPCG(*seed, uint64(stream))) }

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

func dial(t *testing.T, c *cluster.Cluster) *client.Client {
	t.Helper()
	api, err := client.Dial(t.Context(), c.Addr, client.WithKeyFile(c.KeyFile))
	check(t, err)
	t.Cleanup(func() { _ = api.Close() })
	return api
}

// A folder is the path of a folder on one mount.
type folder string

func (f folder) at(name string) string { return string(f) + "/" + name }

// A scene is a test of one new folder, as two mounts show it.
type scene struct {
	name string
	run  func(t *testing.T, a, b folder)
}

func play(t *testing.T, scenes ...scene) {
	c := start(t, cluster.Config{})
	a, b := c.Mount(), c.Mount()
	for _, s := range scenes {
		t.Run(s.name, func(t *testing.T) {
			check(t, os.Mkdir(a.Path(s.name), 0o755))
			s.run(t, folder(a.Path(s.name)), folder(b.Path(s.name)))
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func wantErr(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func sameBytes(got, want []byte) error {
	if bytes.Equal(got, want) {
		return nil
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	return fmt.Errorf("got %d bytes, want %d; from byte %d got %.12q, want %.12q", len(got), len(want), at, got[at:], want[at:])
}

func wantContent(t *testing.T, path string, want []byte) {
	t.Helper()
	got, err := os.ReadFile(path)
	check(t, err)
	if err := sameBytes(got, want); err != nil {
		t.Fatalf("%s: %v", path, err)
	}
}

func wantAt(t *testing.T, f *os.File, off int64, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	n, err := f.ReadAt(got, off)
	if !errors.Is(err, io.EOF) {
		check(t, err)
	}
	check(t, sameBytes(got[:n], want))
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

// open returns a file that is closed when the test ends.
func open(t *testing.T, path string, flags int) *os.File {
	t.Helper()
	f, err := os.OpenFile(path, flags, 0o644)
	check(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func put(t *testing.T, path string, data []byte) {
	t.Helper()
	check(t, os.WriteFile(path, data, 0o644))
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

// together runs n workers at once, and fails with their errors.
func together(t *testing.T, n int, work func(worker int) error) {
	t.Helper()
	failures := make([]error, n)
	var workers sync.WaitGroup
	for i := range n {
		workers.Go(func() { failures[i] = work(i) })
	}
	workers.Wait()
	check(t, errors.Join(failures...))
}

// during repeats step for as long as main runs, and once more.
func during(t *testing.T, main, step func() error) {
	t.Helper()
	var over atomic.Bool
	together(t, 2, func(worker int) (err error) {
		if worker == 0 {
			defer over.Store(true)
			return main()
		}
		for last := false; !last && err == nil; err = step() {
			last = over.Load()
		}
		return err
	})
}

// repeat returns work that calls step n times, or until it fails.
func repeat(n int, step func(i int) error) func() error {
	return func() error {
		for i := range n {
			if err := step(i); err != nil {
				return fmt.Errorf("round %d: %w", i, err)
			}
		}
		return nil
	}
}

// meanwhile starts work, and returns where its result will come.
func meanwhile(work func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	return result
}
