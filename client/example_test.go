package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/layout/datatype"
)

func Example() {
	ctx := context.Background()
	c, err := client.Dial(ctx, "") // $PFS_META and $PFS_KEY, or the embedded cluster
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	if err := c.MkdirAll(ctx, "/run", 0o755); err != nil {
		log.Fatal(err)
	}
	f, err := c.Create(ctx, "/run/out", client.WithLayout(layout.Layout{StripeSize: 4 << 20, StripeCount: 2}))
	if err != nil {
		log.Fatal(err)
	}
	if _, err := fmt.Fprintln(f, "hello"); err != nil {
		log.Fatal(err)
	}
	if err := f.Close(); err != nil {
		log.Fatal(err)
	}

	info, err := c.Stat(ctx, "/run/out")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(info.Name(), info.Size())
	// Output: out 6
}

// A merged read: the first two segments touch in the file, so they are read as
// one, straight into their two buffers. The third runs past the end.
func ExampleFile_ReadList() {
	ctx := context.Background()
	c, err := client.Dial(ctx, "")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	if err := c.WriteFile(ctx, "/record", []byte("HEADbody....end"), 0o644); err != nil {
		log.Fatal(err)
	}
	f, err := c.Open(ctx, "/record")
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()

	head, body, tail := make([]byte, 4), make([]byte, 4), []byte("-----")
	n, err := f.ReadList(ctx, []client.Segment{{Offset: 0, Buf: head}, {Offset: 4, Buf: body}, {Offset: 12, Buf: tail}})
	if end, ok := errors.AsType[*client.EOFError](err); ok {
		fmt.Println("the file ends at", end.Size)
	} else if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d bytes: %s %s %s\n", n, head, body, tail)
	// Output:
	// the file ends at 15
	// 11 bytes: HEAD body end--
}

// A tile of a 3-D array.
func ExampleFile_ReadRequest() {
	ctx := context.Background()
	c, err := client.Dial(ctx, "")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	cube := make([]float64, 10*10*10)
	for i := range cube {
		cube[i] = float64(i)
	}
	if err := c.WriteFile(ctx, "/cube", client.Bytes(cube), 0o644); err != nil {
		log.Fatal(err)
	}
	f, err := c.Open(ctx, "/cube")
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()

	box, err := datatype.Subarray([]int{10, 10, 10}, []int{2, 2, 2}, []int{1, 3, 5}, datatype.OrderC, datatype.Float64)
	if err != nil {
		log.Fatal(err)
	}
	tile := make([]float64, 2*2*2)
	if _, err := f.ReadRequest(ctx, client.Request{File: box, Buf: client.Bytes(tile)}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(tile)
	// Output: [135 136 145 146 235 236 245 246]
}

// Three writers each own one column of a table that follows a header.
func ExampleFile_View() {
	ctx := context.Background()
	c, err := client.Dial(ctx, "")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	f, err := c.OpenFile(ctx, "/table", os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		log.Fatal(err)
	}

	const header, columns = 64, 3
	column, err := datatype.Resized(0, columns*4, datatype.Int32)
	if err != nil {
		log.Fatal(err)
	}
	for rank := range int32(columns) {
		view, err := f.View(header+int64(rank)*4, datatype.Int32, column)
		if err != nil {
			log.Fatal(err)
		}
		if _, err := view.Write(ctx, client.Bytes([]int32{10 + rank, 20 + rank}), datatype.Type{}); err != nil {
			log.Fatal(err)
		}
	}

	table := make([]int32, 2*columns)
	if _, err := f.ReadAt(client.Bytes(table), header); err != nil {
		log.Fatal(err)
	}
	if err := f.Close(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(table)
	// Output: [10 11 12 20 21 22]
}
