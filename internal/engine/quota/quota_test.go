package quota

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/wire"
)

func blocks(from, to int64) extent.Span { return extent.Between(from*diskBlock, to*diskBlock) }

func TestGrantChargesOnlyForGrowth(t *testing.T) {
	// Two blocks are stored, and a third is written but not committed.
	g := NewGrant(3*diskBlock, &wire.Inode{Size: 2 * diskBlock, Used: []int64{2 * diskBlock}}, 3*diskBlock)
	for _, step := range []struct {
		write extent.Span
		fits  bool
	}{
		{blocks(0, 2), true},
		{blocks(2, 5), false},
		{extent.Between(2*diskBlock, 3*diskBlock+1), true},
		{blocks(3, 4), true},
		{blocks(4, 5), false},
	} {
		var c Claim
		if got := g.Spend(&c, File{}, step.write); got != step.fits || c.Met != got {
			t.Fatalf("%v: got %v with %+v", step.write, got, g)
		}
	}
}

func TestARenewedGrantIsChargedForAWriteThatIsStillToCome(t *testing.T) {
	var first Claim
	old, renewed := NewGrant(diskBlock, &wire.Inode{}, 0), NewGrant(diskBlock, &wire.Inode{}, 0)
	if !old.Spend(&first, File{}, blocks(0, 1)) || !renewed.Spend(&first, File{}, blocks(0, 1)) || renewed.Spend(new(Claim), File{}, blocks(1, 2)) {
		t.Errorf("the grant is %+v", renewed)
	}
}

func TestAGrantEndsWithAGraceTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGrant(9*diskBlock, &wire.Inode{}, 0)
		g.EndAfter(time.Minute)
		before := g.Spend(new(Claim), File{}, blocks(0, 1))
		time.Sleep(time.Minute + 1)
		if !before || g.Spend(new(Claim), File{}, blocks(1, 2)) || !g.Spend(new(Claim), File{}, blocks(0, 1)) {
			t.Errorf("the grant is %+v", g)
		}
	})
}

func TestGrowthOfInlineAndScatteredWrites(t *testing.T) {
	all, one := []extent.Span{extent.Everything}, make([]byte, 1)
	if got := new(Claim).Growth(File{Inline: true, InlineLimit: 100, Size: 10}, extent.Between(0, 30), all); got != 20 {
		t.Errorf("an inline write takes %d bytes", got)
	}
	c := Claim{List: extent.List{Segments: slices.Values([]split.Segment{{Buf: one}, {Offset: 9, Buf: one}, {Offset: 9 * diskBlock, Buf: one}})}}
	if got := c.Growth(File{}, blocks(0, 10), all); got != 2*diskBlock {
		t.Errorf("three bytes in two blocks take %d bytes", got)
	}
}

func TestFindHoles(t *testing.T) {
	const content = "xx..x.xx"
	holes, err := FindHoles(extent.Between(1, 12), int64(len(content)), func(off, end int64, hole bool) (int64, error) {
		for off < end && (content[off] == '.') != hole {
			off++
		}
		return off, nil
	})
	if want := []extent.Span{extent.Between(2, 4), extent.Between(5, 6), extent.Between(8, 12)}; err != nil || !slices.Equal(holes, want) {
		t.Errorf("got %v and %v", holes, err)
	}
}
