package formats

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

// This file has the file with parity in the pooled fixtures.

var twoAndOne = layout.Parity{Data: 2, Redundant: 1}

// The file has noise, a hole of several stripes, and from here a tail that ends inside a block.
const tailOffset = 300_001

var (
	tail        = noise[1000:10_002]
	parityBytes = slices.Concat(noise, make([]byte, tailOffset-len(noise)), tail)
	parityIn    = layout.Layout{Pool: hdd, StripeSize: 8192}
)

func writeAt(t *testing.T, c *client.Client, name string, off int64, p []byte) {
	t.Helper()
	f, err := c.OpenFile(t.Context(), name, os.O_WRONLY, 0)
	check(t, err)
	_, err = f.WriteAt(p, off)
	check(t, errors.Join(err, f.Sync(), f.Close()))
}

func writeParity(t *testing.T, c *client.Client) {
	check(t, c.WriteFile(t.Context(), "/parity", noise, 0o644))
	writeAt(t, c, "/parity", tailOffset, tail)
	result, err := c.MigrateToParity(t.Context(), "/parity", twoAndOne, parityIn)
	check(t, err)
	expect.Equal(t, "the conversion", result, client.ParityResult{Changed: true})
}

func wantParity(t *testing.T, c *client.Client) {
	wantFile(t, c, "/parity", parityBytes)
	wantLayout(t, c, "/parity", parityIn)
	wantPlaced(t, c, "/parity", hdd, twoAndOne)
	if used := stat(t, c, "/parity").Blocks * 512; used == 0 || used > tailOffset/2 {
		t.Errorf("the sparse file with parity takes %d bytes", used)
	}
}

// wantParityToStandIn stops a server of the file's data, so that a read and then the copies
// for a write have to come from the stored parity. It dials anew, to have nothing cached.
func wantParityToStandIn(t *testing.T, c *cluster.Cluster) {
	admin := c.Dial()
	c.IO[wantPlaced(t, admin, "/parity", hdd, twoAndOne).Servers[0][0]-1].Stop()
	wantFile(t, admin, "/parity", parityBytes)

	const news = "written"
	writeAt(t, admin, "/parity", 0, []byte(news))
	wantPlaced(t, admin, "/parity", hdd, layout.Parity{})
	wantLayout(t, admin, "/parity", layout.Layout{Copies: 2})
	wantFile(t, c.Dial(), "/parity", slices.Concat([]byte(news), parityBytes[len(news):]))
}
