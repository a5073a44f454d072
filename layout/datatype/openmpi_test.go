package datatype_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/layout/datatype"
)

// A question asks about a type, and for Count copies of it packed from Source.
type question struct {
	Recipe recipe
	Count  int
	Origin int64 // of the type within Source
	Source []byte
}

type answer struct {
	Size, Extent       int64
	Bounds, TrueBounds [2]int64
	Packed             []byte
}

func TestMatchesOpenMPI(t *testing.T) {
	rng := newRand(t)
	var questions []question
	for len(questions) < 2000 {
		r, count := randomRecipe(rng, 1+rng.IntN(4)), 1+rng.IntN(3)
		m := r.model()
		span := boundsOf(m.tiled(0, int64(count*len(m.bytes))))
		origin := max(-span[0], 0)
		if length := origin + max(span[1], 1); length <= 1<<14 && !r.openMPIDeparts() {
			questions = append(questions, question{r, count, origin, randomBytes(rng, length)})
		}
	}
	for i, want := range askOpenMPI(t, questions) {
		q := questions[i]
		typ := q.Recipe.build()
		moved := must(datatype.HIndexed([]int{q.Count}, []int64{q.Origin}, typ))
		packed := make([]byte, moved.Size())
		must(datatype.Pack(packed, 0, q.Source, 1, moved))
		got := answer{typ.Size(), typ.Extent(), pair(typ.Bounds()), pair(typ.TrueBounds()), packed}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%d of %v:\nours     %v\nOpen MPI %v", q.Count, q.Recipe, got, want)
		}
	}
}

// openMPIDeparts reports whether r meets one of the cases, listed in the package
// documentation, where Open MPI gives something else.
func (r recipe) openMPIDeparts() bool {
	if r.Of == nil {
		return false
	}
	if len(r.model().bytes) == 0 || slices.ContainsFunc(r.Of, recipe.openMPIDeparts) {
		return true
	}
	switch r.Op {
	case "vector":
		return int64(r.Stride)*r.Of[0].model().extent() == -1
	case "hvector":
		return r.Stride == -1
	case "hindexed", "struct":
		return r.paddedEarly()
	}
	return false
}

// paddedEarly reports whether padding after each block, and not only after the
// last, would change the bounds.
func (r recipe) paddedEarly() bool {
	m, copies := r.model(), r.copies()
	if m.explicit {
		return false
	}
	lb, ub, align := copies[0].at+copies[0].lb, copies[0].at+copies[0].ub, int64(1)
	for _, c := range copies {
		lb, ub, align = min(lb, c.at+c.lb), max(ub, c.at+c.ub), max(align, c.align)
		for (ub-lb)%align != 0 {
			ub++
		}
	}
	return ub != m.ub
}

func askOpenMPI(t *testing.T, questions []question) []answer {
	// Debian's python3-mpi4py is for this Python, whichever is first in PATH.
	python := testenv.Program(t, "/usr/bin/python3")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	const probe = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.get_vendor())"
	vendor, err := exec.CommandContext(ctx, python, "-c", probe).Output()
	if err != nil || !bytes.Contains(vendor, []byte("Open MPI")) {
		testenv.Missing(t, "needs mpi4py built with Open MPI (Debian's python3-mpi4py)")
	}
	t.Logf("%s", vendor)

	cmd := exec.CommandContext(ctx, python, "testdata/openmpi.py")
	// One process, with no daemon and no network.
	cmd.Env = append(os.Environ(), "TMPDIR="+t.TempDir(),
		"OMPI_MCA_ess_singleton_isolated=1", "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(must(json.Marshal(questions))), t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	var answers []answer
	if err := json.Unmarshal(out, &answers); err != nil || len(answers) != len(questions) {
		t.Fatalf("got %d answers to %d questions: %v", len(answers), len(questions), err)
	}
	return answers
}
