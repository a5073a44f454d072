package disks

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	tib = 1 << 40
)

var check = expect.NoError

func TestMain(m *testing.M) {
	testenv.Overlap(6)
	os.Exit(m.Run())
}

// A rig is a cluster, with a mount and a client of the Go API.
type rig struct {
	*cluster.Cluster
	t     *testing.T
	mount *cluster.Mount
	api   *client.Client
}

// A disk prepares the folder of a server.
type disk func(*cluster.Server)

func memory(size int64) disk { return func(s *cluster.Server) { s.GiveDisk(size) } }

func filesystem(kind string, options ...string) disk {
	return func(s *cluster.Server) { s.GiveFilesystem(kind, options...) }
}

// start makes the test parallel, and starts an I/O server on each disk but the first, which is the metadata
// server's and may be nil.
func start(t *testing.T, meta disk, disks ...disk) *rig {
	t.Parallel()
	testenv.FUSE(t)
	r := &rig{Cluster: cluster.New(t, cluster.Config{Servers: len(disks)}), t: t}
	if meta == nil {
		meta = memory(64 * mib)
	}
	meta(r.Meta)
	r.Meta.Start()
	for i, s := range r.IO {
		disks[i](s)
		s.Start()
	}
	r.mount, r.api = r.Mount(), r.Dial()
	return r
}

func (r *rig) add(d disk) *cluster.Server {
	s := r.AddIO()
	d(s)
	s.Start()
	return s
}

// create makes an empty file with the layout that the flags give.
func (r *rig) create(name string, layout ...string) *os.File {
	r.t.Helper()
	cluster.Put(r.t, r.mount.Path(name), nil)
	r.PFS(append([]string{"layout", "set", r.mount.Path(name)}, layout...)...)
	return cluster.Open(r.t, r.mount.Path(name), os.O_RDWR)
}

func (r *rig) try(args ...string) cluster.Result {
	return r.Try(r.Command(append([]string{"pfs"}, args...)...)...)
}

// awaitStatus waits for an exit status of pfs status, and for a text in what it prints.
func (r *rig) awaitStatus(exit int, text string) (output string) {
	r.t.Helper()
	defer func() {
		if r.t.Failed() {
			r.t.Log(output)
		}
	}()
	cluster.Await(r.t, "status to say "+text, func() bool {
		result := r.try("status")
		output = result.Stdout
		return result.Status == exit && strings.Contains(output, text)
	})
	return output
}

func (r *rig) statfs() (usage unix.Statfs_t) {
	check(r.t, unix.Statfs(r.mount.Dir, &usage))
	return usage
}

// stat returns a file's size and the disk that it takes.
func (r *rig) stat(name string) (size, used int64) {
	var st unix.Stat_t
	check(r.t, unix.Stat(r.mount.Path(name), &st))
	return st.Size, st.Blocks * 512
}

// objectBytes returns the disk that a server's objects take.
func objectBytes(s *cluster.Server) (total int64) {
	paths, _ := filepath.Glob(filepath.Join(s.Dir, "objects", "*", "*"))
	for _, path := range paths {
		var st unix.Stat_t
		if unix.Stat(path, &st) == nil {
			total += st.Blocks * 512
		}
	}
	return total
}

// about allows for checksums, and for a filesystem's own blocks.
func about(got, want int64) bool { return want <= got && got <= want+want/100+64*kib }

func (r *rig) wantAbout(what string, got, want int64) {
	r.t.Helper()
	if !about(got, want) {
		r.t.Fatalf("%s: %d bytes, want about %d", what, got, want)
	}
}

func fallocate(f *os.File, mode uint32, off, length int64) error {
	return unix.Fallocate(int(f.Fd()), mode, off, length)
}

func writeAt(f *os.File, data []byte, off int64) error {
	_, err := f.WriteAt(data, off)
	return err
}

// put writes a file through the Go API. On the mount, a child that another test starts could
// inherit the descriptor, and be the one to hear of a failed write as it closes that.
func (r *rig) put(name string, data []byte) error {
	return r.api.WriteFile(r.t.Context(), "/"+name, data, 0o644)
}

// wantBytes reads from the servers, through a client of its own.
func (r *rig) wantBytes(name string, off int64, want []byte) {
	r.t.Helper()
	f, err := r.Dial().Open(r.t.Context(), "/"+name)
	check(r.t, err)
	defer f.Close()
	got := make([]byte, len(want))
	_, err = f.ReadAt(got, off)
	check(r.t, errors.Join(err, expect.SameBytes(got, want)))
}
