package repair

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	// sessionTimeout is short, but lets a busy machine keep its heartbeats.
	sessionTimeout = 3 * time.Second
)

var programs = flag.String("programs", "", "absolute path of a folder with the pfs, pfsd and pfsmount to test")

func TestMain(m *testing.M) {
	if os.Getenv(writerVar) != "" {
		os.Exit(runWriter(os.Args[1], os.Args[2]))
	}
	testenv.Overlap(12)
	os.Exit(m.Run())
}

// A setup describes a cluster. Unless a test says otherwise, each file has one
// object, whose primary is server 1.
type setup struct {
	// copies is that of the root folder's layout.
	copies int
	// servers is the number of I/O servers, if that is more than copies.
	servers int
	// ioDisks and metaDisk name a filesystem, for servers that need one of their own.
	ioDisks, metaDisk string
}

// A rig is a cluster, a mount, and what its files must hold.
type rig struct {
	*cluster.Cluster
	t     *testing.T
	mount *cluster.Mount
	disks map[*cluster.Server]*cluster.Filesystem
	// metrics is the metadata server's HTTP address.
	metrics string
	// files has what was last written, by name.
	files map[string][]byte
	seed  uint64
}

// start makes the test parallel.
func start(t *testing.T, s setup) *rig {
	t.Parallel()
	testenv.FUSE(t)
	box := cluster.NewSandbox(t)
	if *programs != "" {
		box.UsePrograms(*programs)
	}
	r := &rig{
		Cluster: box.NewCluster(cluster.Config{Servers: max(s.servers, s.copies), SessionTimeout: sessionTimeout}),
		t:       t, disks: map[*cluster.Server]*cluster.Filesystem{}, metrics: box.FreeAddr(), files: map[string][]byte{},
	}
	r.Meta.Args = append(r.Meta.Args, "--metrics", r.metrics)
	r.startOn(r.Meta, s.metaDisk)
	for _, server := range r.IO {
		r.startOn(server, s.ioDisks)
	}
	r.mount = r.Mount()
	r.PFS("layout", "set", "--copies", fmt.Sprint(s.copies), "--servers", "1", r.mount.Dir)
	return r
}

func (r *rig) startOn(s *cluster.Server, filesystem string) {
	if filesystem != "" {
		r.disks[s] = s.GiveFilesystem(filesystem)
	}
	s.Start()
}

// server returns the I/O server with that id.
func (r *rig) server(id int) *cluster.Server { return r.IO[id-1] }

// try runs pfs, which may fail.
func (r *rig) try(args ...string) cluster.Result {
	return r.Try(r.Command(append([]string{"pfs"}, args...)...)...)
}

// An ending is a way for a process to end.
type ending func(*cluster.Process)

var (
	stop ending = (*cluster.Process).Stop
	kill ending = (*cluster.Process).Kill

	endings = map[string]ending{"stopped": stop, "killed": kill}
)

// endAll takes the metadata server first, so that all copies stay current.
func (r *rig) endAll(end ending) {
	r.t.Helper()
	end(r.Meta.Process)
	for _, s := range r.IO {
		end(s.Process)
	}
}

// startAll starts the servers that are not running.
func (r *rig) startAll() {
	r.t.Helper()
	all := append([]*cluster.Server{r.Meta}, r.IO...)
	for _, s := range all {
		if !s.Running() {
			s.Launch()
		}
	}
	for _, s := range all {
		s.AwaitReady()
	}
}

// copyFolder is cp -a. A server that runs stands still meanwhile, as for a snapshot of its machine.
func (r *rig) copyFolder(s *cluster.Server) (path string) {
	r.t.Helper()
	if s.Running() {
		s.Freeze()
		defer s.Thaw()
	}
	path = s.Dir + ".copy"
	r.Run("cp", "-a", s.Dir, path)
	return path
}

// putBack gives a server that is not running the content of a copy of its folder.
func (r *rig) putBack(s *cluster.Server, copied string) {
	r.t.Helper()
	r.wipe(s)
	r.Run("cp", "-a", copied+"/.", s.Dir)
}

// wipe kills a server and empties its folder.
func (r *rig) wipe(s *cluster.Server) {
	r.t.Helper()
	s.Kill()
	entries, err := os.ReadDir(s.Dir)
	check(r.t, err)
	for _, e := range entries {
		check(r.t, os.RemoveAll(filepath.Join(s.Dir, e.Name())))
	}
}

// eachCopies runs a test with one copy and with two.
func eachCopies(t *testing.T, test func(t *testing.T, copies int)) {
	t.Parallel()
	for _, copies := range []int{1, 2} {
		t.Run(fmt.Sprint("copies=", copies), func(t *testing.T) { test(t, copies) })
	}
}

// each runs a test for each of some named cases.
func each[Case any](t *testing.T, cases map[string]Case, test func(*testing.T, Case)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
}

func eachFilesystem(t *testing.T, test func(t *testing.T, filesystem string)) {
	t.Parallel()
	for _, filesystem := range cluster.Filesystems {
		t.Run(filesystem, func(t *testing.T) { test(t, filesystem) })
	}
}

var check = expect.NoError
