package mpi

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/test/internal/cluster"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// source returns the absolute form of a path from this folder.
func source(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(path)
	check(t, err)
	return path
}

// A site is a cluster with two mounts.
type site struct {
	*cluster.Cluster
	a, b *cluster.Mount
}

func mountTwice(c *cluster.Cluster) site {
	return site{c, c.Mount(), c.Mount()}
}

// run returns all that a program has printed. It must succeed.
func (s site) run(t *testing.T, args ...[]string) string {
	t.Helper()
	r := s.Try(slices.Concat(args...)...)
	if r.Status != 0 {
		t.Fatalf("status %d\n%s%s", r.Status, r.Stdout, r.Stderr)
	}
	return r.Stdout + r.Stderr
}

// folder makes one for the test, and returns its path in each mount.
func (s site) folder(t *testing.T) []string {
	t.Helper()
	check(t, os.MkdirAll(s.a.Path(t.Name()), 0o755))
	return []string{s.a.Path(t.Name()), s.b.Path(t.Name())}
}

// An openMPI is an installation, and how to build for it.
type openMPI struct {
	mpicc, mpirun, info string
	// make has further variables, and cflags are for the components and the jobs.
	make, cflags []string
	// env is for the ranks.
	env []string
}

func openMPIOnPath(t *testing.T) openMPI {
	return openMPI{
		mpicc: testenv.Program(t, "mpicc"), mpirun: testenv.Program(t, "mpirun"), info: testenv.Program(t, "ompi_info"),
		cflags: []string{"-O1"}, env: []string{"OMPI_MCA_oob_tcp_if_include=lo"},
	}
}

func sanitized(t *testing.T) openMPI {
	testenv.Long(t)
	m := openMPIOnPath(t)
	m.cflags = []string{"-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"}
	m.env = append(m.env, "ASAN_OPTIONS=detect_leaks=0") // Open MPI leaks, from libraries that it has unloaded by then.
	return m
}

func openMPI5(t *testing.T) openMPI {
	prefix := os.Getenv("PFS_TEST_OPENMPI5")
	if prefix == "" {
		testenv.Missing(t, "needs PFS_TEST_OPENMPI5 to name a folder that test/mpi/openmpi5 has made")
	}
	return openMPI{
		mpicc: prefix + "/bin/mpicc", mpirun: prefix + "/bin/mpirun", info: prefix + "/bin/ompi_info",
		make: []string{"OMPI_HEADERS=" + prefix + "/headers"}, cflags: []string{"-O1"},
	}
}

// install builds the components, and returns a home folder in which Open MPI finds them.
func (m openMPI) install(t *testing.T, s site) string {
	t.Helper()
	testenv.Program(t, "cc")
	stage := s.Path("stage", t.Name())
	s.run(t, []string{
		testenv.Program(t, "make"), "-C", source(t, "../../client/openmpi"), "install",
		"DESTDIR=" + stage, "PREFIX=/opt", "MPICC=" + m.mpicc, "CFLAGS=" + strings.Join(m.cflags, " "),
	}, m.make)
	check(t, os.Mkdir(stage+"/.openmpi", 0o755))
	check(t, os.Symlink(stage+"/opt/lib/openmpi", stage+"/.openmpi/components"))
	return stage
}

// compile builds a program from C files, and returns it.
func (m openMPI) compile(t *testing.T, s site, files ...string) string {
	t.Helper()
	program := s.Path(strings.ReplaceAll(t.Name(), "/", "."))
	s.run(t, []string{"env", "OMPI_CC=cc", m.mpicc, "-Wall", "-Wextra", "-Werror", "-o", program}, m.cflags, files)
	return program
}

// launch is the command that starts four ranks, which talk through memory.
func (m openMPI) launch(env ...string) []string {
	return slices.Concat([]string{"env", "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader"}, m.env, env,
		[]string{m.mpirun, "--allow-run-as-root", "--oversubscribe", "-n", "4"})
}
