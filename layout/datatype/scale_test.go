package datatype_test

import (
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/pfs/pfs/layout/datatype"
)

func TestBillionBlocksTakeConstantMemory(t *testing.T) {
	const blocks, walked = 1_000_000_000, 1_000_000
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)

	vector := must(datatype.Vector(blocks, 8, 24, datatype.Byte))
	next := int64(blocks - walked)
	for disp, length := range must(vector.Walk(next*8, walked*8)).Blocks() {
		if disp != next*24 || length != 8 {
			t.Fatalf("block %d is %d bytes at %d", next, length, disp)
		}
		next++
	}
	lo, hi, err := vector.Span(1, vector.Size()-2)

	runtime.ReadMemStats(&after)
	if next != blocks {
		t.Errorf("the walk ended at block %d", next)
	}
	if lo != 1 || hi != (blocks-1)*24+7 || err != nil {
		t.Errorf("Span = %d, %d, %v", lo, hi, err)
	}
	if used := after.TotalAlloc - before.TotalAlloc; used > 64<<10 {
		t.Errorf("allocated %d bytes", used)
	}
}

// Merging these piece by piece would never end.
func TestDenseTypeIsOneBlock(t *testing.T) {
	halves := must(datatype.Struct(
		datatype.Field{Offset: 0, Count: 1, Type: datatype.Int32},
		datatype.Field{Offset: 4, Count: 2, Type: datatype.Int16},
	))
	for name, typ := range map[string]datatype.Type{
		"basic":    datatype.Byte,
		"struct":   halves,
		"vector":   must(datatype.Vector(1e9, 3, 3, halves)),
		"indexed":  must(datatype.Indexed([]int{2, 0, 1}, []int{0, 9, 2}, halves)),
		"subarray": must(datatype.Subarray([]int{1e6, 1e6}, []int{1e6, 1e6}, []int{0, 0}, datatype.OrderC, halves)),
		"respaced": must(datatype.Resized(0, 8e9, must(datatype.HVector(1e9, 1, 8, must(datatype.Resized(0, 99, halves)))))),
	} {
		if got := collect(must(typ.Walk(5, 1<<60))); !slices.Equal(got, [][2]int64{{5, 1 << 60}}) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

// Each level holds the last one twice, so the type has 2^36 blocks in no
// regular pattern that one stride could give.
func TestSharedTypesAreNotExpanded(t *testing.T) {
	typ := datatype.Byte
	for range 36 {
		typ = must(datatype.Struct(
			datatype.Field{Offset: 2 * typ.Extent(), Count: 1, Type: typ},
			datatype.Field{Offset: 0, Count: 1, Type: typ},
		))
	}
	// Data byte i lies at the number whose ternary digits are 2 where i has a 0 bit.
	last := typ.Size() - 1
	if got, want := collect(must(typ.Walk(last-2, 3))), [][2]int64{{6, 1}, {2, 1}, {0, 1}}; !slices.Equal(got, want) {
		t.Errorf("the last blocks are %v, want %v", got, want)
	}
	if lo, hi, err := typ.Span(1, last-1); lo != 2 || hi != typ.Extent()-2 || err != nil {
		t.Errorf("Span = %d, %d, %v; want 2, %d", lo, hi, err, typ.Extent()-2)
	}
}

func BenchmarkNext(b *testing.B) {
	for name, typ := range map[string]datatype.Type{
		"vector":   must(datatype.Vector(1e9, 8, 24, datatype.Byte)),
		"subarray": must(datatype.Subarray([]int{9, 9, 9}, []int{4, 4, 4}, []int{1, 1, 1}, datatype.OrderC, datatype.Float64)),
	} {
		b.Run(name, func(b *testing.B) {
			cursor := must(typ.Walk(0, 1<<50))
			for b.Loop() {
				cursor.Next(math.MaxInt64)
			}
		})
	}
}
