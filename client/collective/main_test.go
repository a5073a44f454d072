//go:build !mpirun

package collective_test

import (
	"context"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/client/collective"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/examples"
	"github.com/pfs/pfs/internal/testenv/gen"
)

const underMPI = false

// launch runs f on n ranks.
func launch(n int, f func(collective.Comm) error) error { return collective.Run(n, f) }

func TestMain(m *testing.M) {
	if err := examples.Run(m); err != nil {
		log.Fatal(err)
	}
}

// TestUnderMPI builds this package's tests again, with ranks that are processes,
// and has mpirun run those whose names start with TestRanks.
func TestUnderMPI(t *testing.T) {
	if testing.Short() {
		t.Skip("builds a program and runs an MPI job")
	}
	mpirun := testenv.Program(t, "mpirun")
	if out, _ := exec.Command(mpirun, "--version").Output(); !strings.Contains(string(out), "Open MPI") {
		testenv.Missing(t, "the mpirun of Open MPI")
	}
	if exec.Command(testenv.Program(t, "pkg-config"), "--exists", "mpi").Run() != nil {
		testenv.Missing(t, "MPI's headers, as in libopenmpi-dev")
	}
	must(os.ReadDir("mpi")) // so that a change there is not answered from the test cache

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	program := filepath.Join(t.TempDir(), "ranks")
	build := exec.CommandContext(ctx, testenv.Program(t, "go"), "test", "-c", "-vet=off", "-ldflags=-w", "-tags=mpi,mpirun", "-o", program)
	build.Env = append(os.Environ(), "CGO_ENABLED=1")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	job := exec.CommandContext(ctx, mpirun, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
		"--host", "localhost:"+strconv.Itoa(ranks), "-n", strconv.Itoa(ranks),
		"--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo",
		program, "-test.run=^TestRanks", "-test.v", "-test.timeout=2m", "-seed="+strconv.FormatUint(gen.Seed(t), 10))
	job.Cancel = func() error { return job.Process.Signal(syscall.SIGTERM) } // lets it end the ranks
	out, err := job.CombinedOutput()
	if err != nil || strings.Count(string(out), "--- PASS: TestRanksMatchTheModel ") != ranks {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Logf("%s", out)
}
