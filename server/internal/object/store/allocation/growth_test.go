package allocation

import (
	"testing"

	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

func TestGrowthCountsEachBlockWithoutDiskOnce(t *testing.T) {
	const block = format.BlockSize
	blocks := BlocksOf(append(span.Runs(span.Of(block+1, 3*block+1)), span.Runs(span.Of(1, block+9))...))
	need, err := Growth(nil, 0, blocks)
	expect.NoError(t, err)
	expect.Equal(t, "growth of a missing object", need, 4*block)

	data, err := disktest.New(1).Create("data")
	expect.NoError(t, err)
	expect.NoError(t, data.WriteAt([]byte{1}, 2*block-1))
	need, err = Growth(data, 2*block, blocks)
	expect.NoError(t, err)
	expect.Equal(t, "growth around a written block", need, 3*block)
}
