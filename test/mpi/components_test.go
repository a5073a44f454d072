package mpi

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

// python is the one that Debian's mpi4py and h5py are built for.
const python = "/usr/bin/python3"

// A rig runs the jobs with one build of the components.
type rig struct {
	site
	mpi openMPI
	// home is the setting with which Open MPI finds the components.
	home    string
	program string
}

func (r rig) job(t *testing.T, name string, env ...string) string {
	t.Helper()
	return r.run(t, r.mpi.launch(append(env, r.home)...), []string{r.program, name}, r.folder(t))
}

func TestComponents(t *testing.T) {
	testenv.Root(t)
	c := cluster.Start(t, cluster.Config{Servers: 3})
	small := c.AddIO()
	small.GiveDisk(16 << 20)
	small.Start()
	s := mountTwice(c)
	c.PFS("layout", "set", "--servers", "1,2,3", s.a.Dir)
	files, err := filepath.Glob(source(t, "testdata/*.c"))
	check(t, err)

	for _, build := range []struct {
		name string
		find func(*testing.T) openMPI
	}{{"OnPath", openMPIOnPath}, {"Sanitized", sanitized}, {"OpenMPI5", openMPI5}} {
		t.Run(build.name, func(t *testing.T) {
			c.SetLimit(3 * time.Minute)
			m := build.find(t)
			r := rig{s, m, "HOME=" + m.install(t, s), m.compile(t, s, files...)}
			t.Run("Choose", r.choose)
			t.Run("Strided", r.strided)
			t.Run("Exchange", r.exchange)
			t.Run("Turns", func(t *testing.T) { r.job(t, "turns") })
			t.Run("Atomic", func(t *testing.T) {
				r.job(t, "atomic", "OMPI_MCA_io_ompio_cycle_buffer_size=32768", "OMPI_MCA_io_ompio_pipeline_buffer_size=32768")
			})
			t.Run("Hints", func(t *testing.T) { r.job(t, "hints") })
			t.Run("Files", func(t *testing.T) { r.job(t, "files") })
			t.Run("Errors", func(t *testing.T) { r.job(t, "errors") })
			if build.name != "Sanitized" {
				t.Run("Listed", r.listed)
			}
			if build.name == "OnPath" {
				t.Run("Full", r.full)
				t.Run("HDF5", r.hdf5)
				t.Run("OtherSeries", r.otherSeries)
			}
		})
	}
}

func (r rig) choose(t *testing.T) {
	mount, bound, local := r.folder(t)[0], r.Path("bound", t.Name()), r.Path("local", t.Name())
	check(t, os.MkdirAll(bound, 0o755))
	check(t, os.MkdirAll(local, 0o755))
	r.run(t, []string{"mount", "--bind", mount, bound})
	r.job(t, "choose", "MOUNT="+mount, "BOUND="+bound, "LOCAL="+local)
}

func (r rig) strided(t *testing.T) {
	const want = "fs/pfs: strided: pfs_lists true, striping_unit 1048576, striping_factor 3"
	if out := r.job(t, "strided", "OMPI_MCA_fs_base_verbose=1"); !strings.Contains(out, want) {
		t.Errorf("the job has not printed %q", want)
	}
}

func (r rig) exchange(t *testing.T) {
	// The ranks then differ in their number of cycles.
	r.job(t, "exchange", fmt.Sprint("SEED=", gen.Rand(t).Int32()), "OMPI_MCA_io_ompio_cycle_buffer_size=800000")
}

func (r rig) full(t *testing.T) {
	quota, small := r.folder(t)[0]+"/quota", r.folder(t)[0]+"/small"
	check(t, os.Mkdir(quota, 0o755))
	check(t, os.Mkdir(small, 0o755))
	r.run(t, r.Command("pfs", "quota", "set", "--bytes", "1M", quota))
	r.run(t, r.Command("pfs", "layout", "set", "--servers", "4", small))
	r.job(t, "full")
}

func (r rig) listed(t *testing.T) {
	out := r.run(t, []string{"env", r.home, r.mpi.info})
	if got := regexp.MustCompile(`MCA (fs|fbtl): pfs `).FindAllString(out, -1); len(got) != 2 {
		t.Errorf("ompi_info lists %q", got)
	}
}

func (r rig) hdf5(t *testing.T) {
	if r.Try(python, "-c", "import importlib.util as u; assert u.find_spec('mpi4py') and u.find_spec('h5py')").Status != 0 {
		testenv.Missing(t, "needs the packages python3-mpi4py and python3-h5py-mpi")
	}
	out := r.run(t, r.mpi.launch(r.home, "OMPI_MCA_fs_base_verbose=1"),
		[]string{python, "-m", "mpi4py", source(t, "../coherence/testdata/slabs.py")}, r.folder(t))
	if !strings.Contains(out, "slabs.h5: pfs_lists true") {
		t.Errorf("the components were not used:\n%s", out)
	}
}

// Every Open MPI of a user looks in the same folder of their home.
func (r rig) otherSeries(t *testing.T) {
	other := openMPI5(t)
	out := r.run(t, other.launch(r.home, "OMPI_MCA_fs_base_verbose=10"),
		[]string{other.compile(t, r.site, source(t, "../coherence/testdata/strided.c"))}, r.folder(t))
	if !strings.Contains(out, "found loaded component pfs") || !strings.Contains(out, "component ufs selected") {
		t.Errorf("Open MPI 5 is to find the components of 4.1, and do without them:\n%s", out)
	}
}

func TestBuildSaysWhatIsMissing(t *testing.T) {
	box := cluster.NewSandbox(t)
	testenv.Program(t, "cc")
	for variable, want := range map[string]string{
		"MPICC=" + box.Path("absent"):                "There is no",
		"MPICC=" + testenv.Program(t, "mpicc.mpich"): "is not Open MPI's",
		"MPI_INCLUDES=" + box.Dir:                    "internal headers",
	} {
		r := box.Try(testenv.Program(t, "make"), "-s", "-C", source(t, "../../client/openmpi"), "install",
			"PREFIX="+box.Dir, "MPICC="+testenv.Program(t, "mpicc"), variable)
		if r.Status == 0 || !strings.Contains(r.Stderr, want) {
			t.Errorf("%s: status %d, and no %q in:\n%s", variable, r.Status, want, r.Stderr)
		}
	}
}
