// Package gen makes the random input of tests.
package gen

import (
	"encoding/binary"
	"flag"
	"math/rand/v2"
	"testing"

	"github.com/pfs/pfs/layout"
)

var seed = flag.Uint64("seed", 0, "seed of the random tests (default: a new one)")

// Seed returns the value of the flag -seed, or else a new seed, and logs it.
func Seed(t testing.TB) uint64 {
	t.Helper()
	s := *seed
	if s == 0 {
		s = 1 + rand.Uint64N(1e12)
	}
	t.Logf("-seed=%d", s)
	return s
}

// Rand returns a generator that starts from [Seed].
func Rand(t testing.TB) *rand.Rand {
	t.Helper()
	return rand.New(rand.NewPCG(Seed(t), 0))
}

// Bytes returns n bytes that depend only on the seed. Those of test/formats'
// fixtures come from here, so they must stay as they are.
func Bytes(seed uint64, n int) []byte {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	b := make([]byte, n)
	_, _ = rand.NewChaCha8(key).Read(b) // it never fails
	return b
}

// Layout returns a layout with small stripe units that fits that many servers.
// Successive turns take the distributions in turn.
func Layout(r *rand.Rand, turn, servers int) layout.Layout {
	objects := 1 + r.IntN(servers)
	l := layout.Layout{
		Distribution: layout.Simple + layout.Distribution(turn%4),
		InlineSize:   []int64{layout.NoInline, 100, 4 << 10, 16 << 10, 64 << 10}[r.IntN(5)],
	}
	switch l.Distribution {
	case layout.TwoD:
		l.Bands, l.BandStripes = 1+r.IntN(objects), 1+r.IntN(3)
		fallthrough
	case layout.Simple:
		l.StripeSize, l.StripeCount = 4096<<r.IntN(3), objects
	case layout.Variable:
		most := int64(1) << r.IntN(14)
		for _, n := range r.Perm(objects + r.IntN(4)) {
			l.Strips = append(l.Strips, layout.Strip{Object: n % objects, Size: 1 + r.Int64N(most)})
		}
	}
	return l
}
