package collective_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/client/collective"
	"github.com/pfs/pfs/layout/datatype"
)

// Four ranks each hold a quarter of a 4×4 grid, and save it as one array behind a
// header. With mpi.Run in place of collective.Run, the ranks are MPI processes.
func Example_checkpoint() {
	const header, side, half = "grid 4x4", 4, 2
	ctx := context.Background()
	c, err := client.Dial(ctx, "")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	err = collective.Run(4, func(comm collective.Comm) error {
		rank := comm.Rank()
		cells := make([]float64, half*half)
		for i := range cells {
			cells[i] = float64(rank)
		}
		corner := []int{rank / 2 * half, rank % 2 * half}
		tile, err := datatype.Subarray([]int{side, side}, []int{half, half}, corner, datatype.OrderC, datatype.Float64)
		if err != nil {
			return err
		}

		f, err := collective.Open(ctx, comm, c, "/checkpoint", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
		if err != nil {
			return err
		}
		defer f.Close(ctx)
		if err := f.WriteOnce(ctx, []byte(header), 0); err != nil {
			return err
		}
		if err := f.SetView(ctx, int64(len(header)), datatype.Float64, tile); err != nil {
			return err
		}
		if err := f.WriteAtAll(ctx, client.Bytes(cells), datatype.Type{}, 0); err != nil {
			return err
		}
		if err := f.Flush(ctx); err != nil {
			return err
		}
		return f.Close(ctx)
	})
	if err != nil {
		log.Fatal(err)
	}

	saved, err := c.ReadFile(ctx, "/checkpoint")
	if err != nil {
		log.Fatal(err)
	}
	grid := make([]float64, side*side)
	copy(client.Bytes(grid), saved[len(header):])
	fmt.Printf("%s\n", saved[:len(header)])
	for row := range side {
		fmt.Println(grid[row*side:][:side])
	}
	// Output:
	// grid 4x4
	// [0 0 1 1]
	// [0 0 1 1]
	// [2 2 3 3]
	// [2 2 3 3]
}
