package collective_test

import (
	"bytes"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/layout/datatype"
)

// count returns the number of exchanges of work, and the most bytes that this rank
// received in one.
func (c *tap) count(work func()) (exchanges, most int) {
	c.after = func(received [][]byte) {
		exchanges, most = exchanges+1, max(most, len(bytes.Join(received, nil)))
	}
	work()
	c.after = nil
	return exchanges, most
}

func TestRanksKeepRoundsWithinTheBudget(t *testing.T) {
	const budget, size = 64 << 10, 200_000
	run(t, func(r *rank) {
		c := r.tap()
		f := r.create(layout.Layout{Distribution: layout.Basic})
		f.SetBudget(budget)
		// All ranks send the same range to the one aggregator.
		buf := bytes.Repeat([]byte{byte(r.Rank())}, size)
		_, most := c.count(func() {
			check(t, f.WriteAtAll(r.ctx, buf, whole, 0))
			check(t, f.ReadAtAll(r.ctx, buf, whole, 0))
		})
		if most > budget+100 {
			t.Errorf("rank %d received %d bytes at once", r.Rank(), most)
		}
		wantBytes(t, "the highest rank's data", buf, bytes.Repeat([]byte{ranks - 1}, size))
		check(t, f.Close(r.ctx))
	})
}

func TestRanksAggregateWholeStripeUnits(t *testing.T) {
	const unit, units = 4096, 6 * ranks
	run(t, func(r *rank) {
		c := r.tap()
		f := r.create(layout.Layout{StripeSize: unit, StripeCount: ranks})
		f.SetBudget(3 * unit)
		check(t, r.interleave(f, 512))
		// Each byte tells its stripe unit, and is higher than those that describe pieces.
		buf := make([]byte, units*unit/ranks)
		for i := range buf {
			buf[i] = byte(200 + (i/512*ranks+r.Rank())*512/unit)
		}
		var got []int
		c.after = func(received [][]byte) {
			all := bytes.Join(received, nil)
			for u := range units {
				if n := bytes.Count(all, bytes.Repeat([]byte{byte(200 + u)}, 512)); n == unit/512 && u%ranks == r.Rank() {
					got = append(got, u)
				} else if n > 0 {
					t.Errorf("rank %d received %d blocks of stripe unit %d", r.Rank(), n, u)
				}
			}
		}
		check(t, f.WriteAtAll(r.ctx, buf, whole, 0))
		if len(got) != units/ranks {
			t.Errorf("rank %d received the stripe units %v", r.Rank(), got)
		}
		check(t, f.Close(r.ctx))
	})
}

func TestRanksNeedOneRoundForASparseViewOfABillionBlocks(t *testing.T) {
	run(t, func(r *rank) {
		c := r.tap()
		f := r.create(layout.Layout{})
		check(t, f.SetView(r.ctx, int64(8*r.Rank()), datatype.Int64, must(datatype.HVector(1e9, 1, 100e6, datatype.Int64))))
		want := bytes.Repeat([]byte{byte(1 + r.Rank())}, 8*20)
		if exchanges, _ := c.count(func() { check(t, f.WriteAtAll(r.ctx, want, whole, 5)) }); exchanges > 5 {
			t.Errorf("%d exchanges", exchanges)
		}
		got := bytes.Repeat([]byte{0xff}, 8*30)
		check(t, f.ReadAtAll(r.ctx, got, whole, 5))
		wantBytes(t, "the blocks", got, append(want, make([]byte, 8*10)...))
		check(t, f.Close(r.ctx))
	})
}

func TestRanksMoveLargeSlabsThemselves(t *testing.T) {
	const slab = 100_000
	run(t, func(r *rank) {
		c := r.tap()
		f := r.create(striped)
		f.SetBudget(slab)
		want, got := bytes.Repeat([]byte{byte(1 + r.Rank())}, slab), make([]byte, slab)
		_, most := c.count(func() {
			check(t, f.WriteAtAll(r.ctx, want, whole, int64(slab*r.Rank())))
			check(t, f.ReadAtAll(r.ctx, got, whole, int64(slab*r.Rank())))
		})
		if most > 100 {
			t.Errorf("rank %d received %d bytes at once", r.Rank(), most)
		}
		wantBytes(t, "the slab", got, want)
		check(t, f.Close(r.ctx))
	})
}

// An aggregator that wrote back the gaps between pieces would undo some of what
// another writer puts there meanwhile.
func TestRanksLeaveGapsToOtherWriters(t *testing.T) {
	const rows, row = 60, ranks + 1
	run(t, func(r *rank) {
		f := r.create(striped)
		check(t, f.SetView(r.ctx, int64(r.Rank()), datatype.Byte, must(datatype.Resized(0, row, datatype.Byte))))
		var other sync.WaitGroup
		other.Go(func() {
			file := must(r.client.OpenFile(r.ctx, r.name, os.O_WRONLY, 0))
			for i := r.Rank(); i < rows; i += ranks {
				must(file.WriteAt([]byte{'-'}, int64(i*row+ranks)))
			}
			check(t, file.Close())
		})
		for range 20 {
			check(t, f.WriteAtAll(r.ctx, bytes.Repeat([]byte{byte('a' + r.Rank())}, rows), whole, 0))
		}
		other.Wait()
		check(t, f.Close(r.ctx))
		wantBytes(t, "the file", r.content(), bytes.Repeat([]byte("abc-"), rows))
	})
}

// BenchmarkRanksWrite writes 32 MiB for each rank, in interleaved blocks.
func BenchmarkRanksWrite(b *testing.B) {
	for _, block := range []int{64, 1024, 65536} {
		for _, kind := range []string{"independent", "collective"} {
			b.Run(fmt.Sprint(kind, "/", block), func(b *testing.B) {
				const size = 32 << 20
				b.SetBytes(size * ranks)
				run(b, func(r *rank) {
					f := r.create(layout.Layout{})
					check(b, r.interleave(f, block))
					write, buf := f.WriteAt, make([]byte, size)
					if kind == "collective" {
						write = f.WriteAtAll
					}
					for range b.N {
						check(b, write(r.ctx, buf, whole, 0))
					}
					check(b, f.Close(r.ctx))
					if r.Rank() == 0 {
						check(b, r.client.Remove(r.ctx, r.name))
					}
				})
			})
		}
	}
}
