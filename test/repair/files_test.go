package repair

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

// Other processes open the files. One that the test had open would be flushed by
// each process that any test starts.

const (
	// fileSize is too much for an inline file, and ends inside a block.
	fileSize = 100_000
	eio      = "Input/output error"
)

// random returns bytes that no other call returns.
func (r *rig) random(n int) []byte {
	r.seed++
	return gen.Bytes(r.seed, n)
}

// stage returns a local file with the data.
func (r *rig) stage(data []byte) string {
	path := r.Path("staged")
	cluster.Put(r.t, path, data)
	return path
}

// dd returns the command that writes into a file, which it makes if need be.
func (r *rig) dd(path string, off int, data []byte, conv string) []string {
	return []string{"dd", "if=" + r.stage(data), "of=" + path, "bs=1M", "oflag=seek_bytes", fmt.Sprint("seek=", off), "conv=" + conv, "status=none"}
}

// write writes n new bytes, and syncs and closes the file.
func (r *rig) write(name string, off, n int) {
	r.t.Helper()
	data := r.random(n)
	r.Run(r.dd(r.mount.Path(name), off, data, "notrunc,fsync")...)
	r.files[name] = patched(r.files[name], off, data)
}

// create makes count files, whose names start with the prefix.
func (r *rig) create(prefix string, count int) (names []string) {
	r.t.Helper()
	for i := range count {
		names = append(names, fmt.Sprintf("%s%02d", prefix, i))
		r.write(names[i], 0, fileSize)
	}
	return names
}

// overwrite changes the middle of each file.
func (r *rig) overwrite(names ...string) {
	r.t.Helper()
	for _, name := range names {
		r.write(name, 20*kib, 30*kib)
	}
}

func (r *rig) remove(names ...string) {
	r.t.Helper()
	for _, name := range names {
		check(r.t, os.Remove(r.mount.Path(name)))
		delete(r.files, name)
	}
}

func patched(old []byte, off int, data []byte) []byte {
	b := make([]byte, max(len(old), off+len(data)))
	copy(b, old)
	copy(b[off:], data)
	return b
}

// A reader is a new mount, so that no cache answers.
type reader struct {
	*cluster.Mount
	rig *rig
}

func (r *rig) reader(flags ...string) reader {
	r.t.Helper()
	return reader{r.Mount(flags...), r}
}

func (m reader) cat(name string) cluster.Result { return m.rig.Try("cat", m.Path(name)) }

// wantOutput wants a command to succeed and print just those bytes.
func (r *rig) wantOutput(want []byte, command ...string) {
	r.t.Helper()
	got := r.Try(command...)
	if got.Status != 0 {
		r.t.Fatalf("%s failed after %d of %d bytes: %s", strings.Join(command, " "), len(got.Stdout), len(want), got.Stderr)
	}
	if err := expect.SameBytes([]byte(got.Stdout), want); err != nil {
		r.t.Fatalf("%s gave wrong bytes and no error: %v", strings.Join(command, " "), err)
	}
}

// want wants files to hold what was last written.
func (r *rig) want(names ...string) {
	r.t.Helper()
	m := r.reader()
	for _, name := range names {
		r.wantOutput(r.files[name], "cat", m.Path(name))
	}
	m.Stop()
}

func (r *rig) wantAll() {
	r.t.Helper()
	r.want(slices.Sorted(maps.Keys(r.files))...)
}

// wantEIO wants files to give an error, and before it only right bytes.
func (r *rig) wantEIO(names ...string) {
	r.t.Helper()
	m := r.reader()
	for _, name := range names {
		if !m.failsRight(name) {
			r.t.Fatalf("%s reads, though no disk has its bytes", name)
		}
	}
	m.Stop()
}

// failsRight reports whether reading a file gives EIO. Either way, each byte must be right.
func (m reader) failsRight(name string) bool {
	t := m.rig.t
	t.Helper()
	got, want := m.cat(name), m.rig.files[name]
	if got.Status != 0 {
		expect.Text(t, got.Stderr, eio)
		want = want[:min(len(want), len(got.Stdout))]
	}
	if err := expect.SameBytes([]byte(got.Stdout), want); err != nil {
		t.Fatalf("%s gave wrong bytes with no error: %v", name, err)
	}
	return got.Status != 0
}

// wantEachCopy waits for healing, and then reads all files from each server alone.
func (r *rig) wantEachCopy() {
	r.t.Helper()
	for _, alone := range r.IO {
		r.awaitSound()
		for _, s := range r.IO {
			if s != alone {
				s.Stop()
			}
		}
		r.wantAll()
		r.startAll()
	}
}

// holders returns the files under a folder that have just those bytes.
func holders(dir string, data []byte) (paths []string) {
	// Files come and go during the walk.
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && info.Size() == int64(len(data)) {
			if has, _ := os.ReadFile(path); bytes.Equal(has, data) {
				paths = append(paths, path)
			}
		}
		return nil
	})
	return paths
}

// object returns the data file of a server's copy of a file.
func (r *rig) object(s *cluster.Server, name string) string {
	r.t.Helper()
	paths := holders(filepath.Join(s.Dir, "objects"), r.files[name])
	if len(paths) != 1 {
		r.t.Fatalf("the objects in %s with the bytes of %s are %q, want one", s.Dir, name, paths)
	}
	return paths[0]
}

// wantRecovered wants pfs recover to bring back those bytes under another name.
func (r *rig) wantRecovered(name string, want []byte) {
	r.t.Helper()
	m := r.reader()
	r.PFS("recover", m.Path(name), m.Path(name+".old"))
	r.wantOutput(want, "cat", m.Path(name+".old"))
	m.Stop()
}
