package datatype_test

import (
	"encoding/json"
	"flag"
	"math/rand/v2"
	"testing"

	"github.com/pfs/pfs/layout/datatype"
)

var seed = flag.Uint64("seed", 1, "seed of the random tests")

func newRand(t *testing.T) *rand.Rand {
	t.Logf("seed %d (set with -seed)", *seed)
	return rand.New(rand.NewPCG(*seed, 0))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// basics has each basic type, under its name in MPI.
var basics = []struct {
	name        string
	typ         datatype.Type
	size, align int64
}{
	{"BYTE", datatype.Byte, 1, 1},
	{"INT8_T", datatype.Int8, 1, 1},
	{"INT16_T", datatype.Int16, 2, 2},
	{"INT32_T", datatype.Int32, 4, 4},
	{"INT64_T", datatype.Int64, 8, 8},
	{"UINT16_T", datatype.Uint16, 2, 2},
	{"UINT32_T", datatype.Uint32, 4, 4},
	{"UINT64_T", datatype.Uint64, 8, 8},
	{"FLOAT", datatype.Float32, 4, 4},
	{"DOUBLE", datatype.Float64, 8, 8},
	{"C_FLOAT_COMPLEX", datatype.Complex64, 8, 4},
	{"C_DOUBLE_COMPLEX", datatype.Complex128, 16, 8},
}

// A recipe says how to build a type: for this package, the model or Open MPI.
type recipe struct {
	Op                      string // a constructor, or the name of a basic type
	Of                      []recipe
	Count, BlockLen, Stride int   `json:",omitempty"`
	Lens, Disps             []int `json:",omitempty"`
	LB, Extent              int   `json:",omitempty"`
	Sizes, Subsizes, Starts []int `json:",omitempty"`
	Fortran                 bool  `json:",omitempty"`
	basic                   int
}

func (r recipe) String() string { return string(must(json.Marshal(r))) }

// randomRecipe favours what is easy to get wrong: blocks that are empty, touch,
// overlap or go backwards.
func randomRecipe(rng *rand.Rand, depth int) recipe {
	if depth == 0 || rng.IntN(8) == 0 {
		i := rng.IntN(len(basics)) * rng.IntN(2)
		return recipe{Op: basics[i].name, basic: i}
	}
	count := func() int { return (rng.IntN(25) + 5) / 6 } // 0 to 4, seldom 0
	near := func(n int) int { return n + []int{0, 0, 1, 2, -1, rng.IntN(41) - 20, -2 * n}[rng.IntN(7)] }
	r := recipe{Of: []recipe{randomRecipe(rng, depth-1)}}
	extent := int(r.Of[0].model().extent())
	switch r.Op = []string{"contiguous", "vector", "hvector", "indexed", "hindexed", "struct", "resized", "subarray"}[rng.IntN(8)]; r.Op {
	case "contiguous":
		r.Count = count()
	case "vector", "hvector":
		if r.Op == "vector" {
			extent = 1
		}
		r.Count, r.BlockLen = count(), count()
		r.Stride = near(r.BlockLen * extent)
	case "indexed", "hindexed", "struct":
		if r.Op == "indexed" {
			extent = 1
		}
		end := 0
		for i := range 1 + rng.IntN(4) {
			if r.Op == "struct" && i > 0 {
				r.Of = append(r.Of, randomRecipe(rng, depth-1))
				extent = int(r.Of[i].model().extent())
			}
			r.Lens, r.Disps = append(r.Lens, count()), append(r.Disps, near(end))
			end = r.Disps[i] + r.Lens[i]*extent
		}
	case "resized":
		r.LB, r.Extent = near(0), max(near(extent), 0)
	case "subarray":
		r.Fortran = rng.IntN(2) == 0
		for range 1 + rng.IntN(3) {
			n, start := min(count(), 3), rng.IntN(3)/2
			r.Subsizes, r.Starts = append(r.Subsizes, n), append(r.Starts, start)
			r.Sizes = append(r.Sizes, start+n+rng.IntN(2))
		}
	}
	if len(r.model().bytes) > 2000 {
		return r.Of[0]
	}
	return r
}

func (r recipe) build() datatype.Type {
	if r.Of == nil {
		return basics[r.basic].typ
	}
	elem := r.Of[0].build()
	switch r.Op {
	case "contiguous":
		return must(datatype.Contiguous(r.Count, elem))
	case "vector":
		return must(datatype.Vector(r.Count, r.BlockLen, r.Stride, elem))
	case "hvector":
		return must(datatype.HVector(r.Count, r.BlockLen, int64(r.Stride), elem))
	case "indexed":
		return must(datatype.Indexed(r.Lens, r.Disps, elem))
	case "hindexed":
		var disps []int64
		for _, d := range r.Disps {
			disps = append(disps, int64(d))
		}
		return must(datatype.HIndexed(r.Lens, disps, elem))
	case "struct":
		var fields []datatype.Field
		for i, of := range r.Of {
			fields = append(fields, datatype.Field{Offset: int64(r.Disps[i]), Count: r.Lens[i], Type: of.build()})
		}
		return must(datatype.Struct(fields...))
	case "resized":
		return must(datatype.Resized(int64(r.LB), int64(r.Extent), elem))
	}
	order := datatype.OrderC
	if r.Fortran {
		order = datatype.OrderFortran
	}
	return must(datatype.Subarray(r.Sizes, r.Subsizes, r.Starts, order, elem))
}
