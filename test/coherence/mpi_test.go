package coherence

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/test/internal/cluster"
)

// python is the one that Debian's mpi4py and h5py are built for.
const python = "/usr/bin/python3"

func testdata(t *testing.T, name string) string {
	path, err := filepath.Abs(filepath.Join("testdata", name))
	check(t, err)
	return path
}

// In each job even ranks use one mount, and odd ranks the other.
func TestMPI(t *testing.T) {
	c := start(t, cluster.Config{})
	a, b := c.Mount(), c.Mount()
	run := func(t *testing.T, args ...[]string) {
		t.Helper()
		if r := c.Try(slices.Concat(args...)...); r.Status != 0 {
			t.Fatalf("status %d\n%s%s", r.Status, r.Stdout, r.Stderr)
		}
	}
	compile := func(t *testing.T, compiler string) []string {
		program := c.Path(compiler + ".strided")
		run(t, []string{testenv.Program(t, compiler), "-Wall", "-o", program, testdata(t, "strided.c")})
		return []string{program}
	}
	mounts := []string{a.Dir, b.Dir}

	// MPICH's readers make no system call at MPI_File_sync.
	t.Run("MPICH", func(t *testing.T) {
		run(t, []string{testenv.Program(t, "mpirun.mpich"), "-launcher", "fork", "-hosts", "127.0.0.1", "-n", "4"}, compile(t, "mpicc.mpich"), mounts)
	})
	t.Run("Open MPI", func(t *testing.T) {
		mpirun := []string{
			testenv.Program(t, "mpirun.openmpi"), "--allow-run-as-root", "--oversubscribe", "-n", "4",
			"--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo",
		}
		if c.Try(python, "-c", "import importlib.util as u; assert u.find_spec('mpi4py') and u.find_spec('h5py')").Status != 0 {
			testenv.Missing(t, "needs the packages python3-mpi4py and python3-h5py-mpi")
		}
		strided, hdf5 := compile(t, "mpicc.openmpi"), []string{python, "-m", "mpi4py", testdata(t, "slabs.py")}
		for name, options := range map[string][]string{
			"OMPIO":            {"--mca", "io", "ompio"},
			"OMPIO with locks": {"--mca", "io", "ompio", "--mca", "fs_ufs_lock_algorithm", "3"},
			"ROMIO":            {"--mca", "io", "romio321"},
		} {
			t.Run(name+" strided", func(t *testing.T) { run(t, mpirun, options, strided, mounts) })
			if name == "OMPIO" || !testing.Short() {
				t.Run(name+" HDF5", func(t *testing.T) { run(t, mpirun, options, hdf5, mounts) })
			}
		}
	})
}
