package client_test

import (
	"io"
	"io/fs"
	"math"
	"slices"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/layout/datatype"
)

func TestViewsInterleave(t *testing.T) {
	a, b := twoClients(t)
	ctx := t.Context()
	// After a header of 4 bytes, each rank has 2 elements out of 4.
	pair := must(datatype.Resized(0, 16, must(datatype.Contiguous(2, datatype.Int32))))
	f := open(t, a, "file", create, narrow)
	first := must(f.View(4, datatype.Int32, pair))
	second := must(open(t, b, "file", create).View(12, datatype.Int32, pair))

	must(first.Write(ctx, client.Bytes([]int32{1, 2, 3}), noType))
	must(second.WriteAt(ctx, client.Bytes([]int32{-2, 0, -3}), must(datatype.Vector(2, 1, 2, datatype.Int32)), 1))
	must(second.Write(ctx, client.Bytes([]int32{-1}), noType))
	must(first.Write(ctx, client.Bytes([]int32{4}), noType))
	wantContent(t, b, "file", client.Bytes([]int32{0, 1, 2, -1, -2, 3, 4, -3}))
	if at := must(f.Seek(0, io.SeekCurrent)); at != 0 {
		t.Errorf("the views moved the file's pointer to %d", at)
	}
	if at := must(second.FileOffset(3)); at != 32 {
		t.Errorf("element 3 is at %d", at)
	}

	got := []int32{9, 9, 9, 9}
	n, err := second.Read(ctx, client.Bytes(got), noType)
	if wantError(t, err, io.EOF); n != 8 || !slices.Equal(got, []int32{-2, -3, 9, 9}) {
		t.Errorf("read %d bytes: %v", n, got)
	}
	if at := must(second.Seek(ctx, 0, io.SeekCurrent)); at != 3 {
		t.Errorf("after a short read the pointer is at %d", at)
	}
	if must(first.ReadAt(ctx, client.Bytes(got), noType, 0)); !slices.Equal(got, []int32{1, 2, 3, 4}) {
		t.Errorf("read %v", got)
	}
	for size, want := range map[int64]int64{0: 0, 4: 0, 5: 1, 12: 2, 20: 2, 21: 3, 1<<45 - 12: 1<<42 - 2} {
		check(t, f.Truncate(size))
		if end := must(first.Seek(ctx, 0, io.SeekEnd)); end != want {
			t.Errorf("in %d bytes the view ends at element %d, want %d", size, end, want)
		}
	}
}

func TestBadViews(t *testing.T) {
	c, _ := twoClients(t)
	ctx, f := t.Context(), open(t, c, "file", create)
	empty := must(datatype.Contiguous(0, datatype.Int32))
	v, nothing := must(f.View(0, datatype.Int32, noType)), must(f.View(0, datatype.Int32, empty))
	check(t, errorOf(nothing.Write(ctx, nil, noType)))
	for _, err := range []error{
		errorOf(f.View(-1, noType, noType)),
		errorOf(f.View(0, empty, datatype.Byte)),
		errorOf(f.View(0, datatype.Int32, datatype.Int16)),
		errorOf(f.View(0, datatype.Byte, must(datatype.Indexed([]int{1, 1}, []int{1, 0}, datatype.Byte)))),
		errorOf(f.View(0, datatype.Byte, must(datatype.HIndexed([]int{1}, []int64{-1}, datatype.Byte)))),
		errorOf(v.Write(ctx, make([]byte, 5), noType)),
		errorOf(v.WriteAt(ctx, make([]byte, 4), noType, -1)),
		errorOf(v.WriteAt(ctx, make([]byte, 4), noType, math.MaxInt64/2)),
		errorOf(v.Seek(ctx, -1, io.SeekCurrent)),
		errorOf(nothing.Write(ctx, make([]byte, 4), noType)),
	} {
		wantError(t, err, fs.ErrInvalid)
	}
	wantContent(t, c, "file", nil)
}
