package datatype_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/pfs/pfs/layout/datatype"
)

// One column of a matrix of 8-byte cells.
func ExampleVector() {
	const rows, rowBytes = 3, 800
	column, err := datatype.Vector(rows, 8, rowBytes, datatype.Byte)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("size", column.Size(), "extent", column.Extent())
	// Output: size 24 extent 1608
}

// A tile of 2 x 3 bytes, from row 1 and column 2 of a grid of 4 x 6.
func ExampleSubarray() {
	grid := []byte("......" + "..abc." + "..def." + "......")
	tile, err := datatype.Subarray([]int{4, 6}, []int{2, 3}, []int{1, 2}, datatype.OrderC, datatype.Byte)
	if err != nil {
		log.Fatal(err)
	}
	packed := make([]byte, tile.Size())
	if _, err := datatype.Pack(packed, 0, grid, 1, tile); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", packed)
	// Output: abcdef
}

// The extent of a struct is padded, so that its copies lie as those of
// struct{ Mass float64; Kind byte } do in a slice.
func ExampleStruct() {
	particle, err := datatype.Struct(
		datatype.Field{Offset: 0, Count: 1, Type: datatype.Float64},
		datatype.Field{Offset: 8, Count: 1, Type: datatype.Byte},
	)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("size", particle.Size(), "extent", particle.Extent())
	// Output: size 9 extent 16
}

// With an extent of one cell, the copies of a column are the columns beside it,
// so packing them transposes the matrix.
func ExampleResized() {
	matrix := []byte("abc" + "def")
	column, err := datatype.Vector(2, 1, 3, datatype.Byte)
	if err != nil {
		log.Fatal(err)
	}
	if column, err = datatype.Resized(0, 1, column); err != nil {
		log.Fatal(err)
	}
	transposed := make([]byte, len(matrix))
	if _, err := datatype.Pack(transposed, 0, matrix, 3, column); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", transposed)
	// Output: adbecf
}

// The offset counts data bytes, and the type tiles. The last block of the first
// copy touches the first block of the second, so they are one.
func ExampleType_Walk() {
	pairs, err := datatype.Vector(2, 4, 10, datatype.Byte)
	if err != nil {
		log.Fatal(err)
	}
	cursor, err := pairs.Walk(1, 13)
	if err != nil {
		log.Fatal(err)
	}
	for disp, length := range cursor.Blocks() {
		fmt.Println(length, "bytes at", disp)
	}
	// Output:
	// 3 bytes at 1
	// 8 bytes at 10
	// 2 bytes at 24
}

// Two cursors pair the bytes of a file with those of a buffer.
func ExampleCursor_Next() {
	fileType, err := datatype.Vector(2, 3, 100, datatype.Byte)
	if err != nil {
		log.Fatal(err)
	}
	memType, err := datatype.Vector(3, 2, 10, datatype.Byte)
	if err != nil {
		log.Fatal(err)
	}
	file, err := fileType.Walk(0, memType.Size())
	if err != nil {
		log.Fatal(err)
	}
	mem, err := memType.Walk(0, memType.Size())
	if err != nil {
		log.Fatal(err)
	}
	for off, length := range file.Blocks() {
		for end := off + length; off < end; {
			at, n := mem.Next(end - off)
			fmt.Printf("file %d: buf[%d:%d]\n", off, at, at+n)
			off += n
		}
	}
	// Output:
	// file 0: buf[0:2]
	// file 2: buf[10:11]
	// file 100: buf[11:12]
	// file 101: buf[20:22]
}

// The position advances over successive calls, and stays put after an error.
func ExampleUnpack() {
	packed := []byte("abcde")
	alternate, err := datatype.Vector(2, 1, 2, datatype.Byte)
	if err != nil {
		log.Fatal(err)
	}
	pos := 0
	for range 3 {
		dst := []byte("...")
		pos, err = datatype.Unpack(packed, pos, dst, 1, alternate)
		fmt.Printf("%s %d %v\n", dst, pos, errors.Is(err, datatype.ErrTruncated))
	}
	// Output:
	// a.b 2 false
	// c.d 4 false
	// ... 4 true
}
