package mpi

import (
	"regexp"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestROMIOTakesTheHints(t *testing.T) {
	s := mountTwice(cluster.Start(t, cluster.Config{Servers: 2}))
	env := []string{"ROMIO_HINTS=" + source(t, "../../client/romio/hints"), "ROMIO_PRINT_HINTS=1"}
	run := func(t *testing.T, m openMPI, launch []string) {
		out := s.run(t, launch, []string{m.compile(t, s, source(t, "../coherence/testdata/strided.c"))}, s.folder(t))
		for _, want := range []string{
			`cb_nodes\s+value = 4\s`, `striping_unit\s+value = 1048576\s`, `romio_ds_write\s+value = automatic\s`,
		} {
			if !regexp.MustCompile(want).MatchString(out) {
				t.Errorf("nothing matches %q in:\n%s", want, out)
			}
		}
	}
	t.Run("MPICH", func(t *testing.T) {
		launch := append([]string{"env"}, env...)
		run(t, openMPI{mpicc: testenv.Program(t, "mpicc.mpich")},
			append(launch, testenv.Program(t, "mpirun.mpich"), "-launcher", "fork", "-hosts", "127.0.0.1", "-n", "4"))
	})
	t.Run("OpenMPI", func(t *testing.T) {
		m := openMPIOnPath(t)
		run(t, m, m.launch(append(env, "OMPI_MCA_io=^ompio")...))
	})
}
