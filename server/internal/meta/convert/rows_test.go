package convert

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// Rows end in any order, and those that are sparse tell how far their hole goes.
func TestEachRowWithDataIsCopiedOnceAndOnlyThenReadBack(t *testing.T) {
	const count, page = 200, objects.PageSize
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		var hasData, copied [count]bool
		var want uint64
		for i := range hasData {
			if hasData[i] = r.Uint64N(4) <= seed%4; hasData[i] {
				want += uint64(i)
			}
		}
		todo := &rows{end: count*page - 1, fingerprints: make([]uint64, 1)}
		var taken []int64
		var readUpTo int64
		for {
			if off, ok := todo.take(); ok {
				if taken = append(taken, off/page); len(taken) < maxLanes {
					continue
				}
			} else if len(taken) == 0 {
				break
			}
			lane := r.IntN(len(taken))
			row, reply := taken[lane], &wire.StepReply{Next: wire.MaxFileSize}
			taken = slices.Delete(taken, lane, lane+1)
			if gap := slices.Index(hasData[row+1:], true); gap >= 0 {
				reply.Next = (row + 1 + int64(gap)) * page
			}
			if copied[row] = hasData[row]; hasData[row] {
				reply.Fingerprints = []uint64{uint64(row)}
			}
			if from, to := todo.done(row*page, reply); from < to {
				if done := min(to/page, count); from != readUpTo || !slices.Equal(copied[:done], hasData[:done]) {
					t.Fatalf("seed %d: after %d, the rows from %d to %d are read back while %v are being copied", seed, readUpTo/page, from/page, done, taken)
				}
				readUpTo = to
			}
		}
		if copied != hasData || todo.fingerprints[0] != want || todo.readUpTo != readUpTo || readUpTo == 0 {
			t.Fatalf("seed %d: the fingerprint is %d, want %d, and %d bytes were read back", seed, todo.fingerprints[0], want, readUpTo)
		}
	}
}
