// Package buffer pools the byte buffers that carry file data.
package buffer

import (
	"math/bits"
	"sync"

	"github.com/pfs/pfs/internal/wire"
)

// There are four size classes to each doubling. So a power of two wastes
// nothing, and any other size less than a quarter.
const (
	smallest = 512
	largest  = 2 * wire.MaxPayload
)

var pools = make([]sync.Pool, classOf(largest)+1)

// A Buffer is memory on loan from the pool.
type Buffer struct {
	// Bytes may be resliced freely, and must not be used after Free.
	Bytes []byte

	whole []byte
	free  bool
}

// Get returns a buffer of length n. It is not zeroed: it may hold another file's data.
func Get(n int) *Buffer {
	if n > largest {
		whole := make([]byte, n)
		return &Buffer{Bytes: whole, whole: whole}
	}
	class := classOf(n)
	b, ok := pools[class].Get().(*Buffer)
	if !ok {
		b = &Buffer{whole: make([]byte, sizeOf(class))}
	}
	b.Bytes, b.free = b.whole[:n], false
	return b
}

// Free gives the buffer back. It does nothing to a nil buffer.
func (b *Buffer) Free() {
	if b == nil {
		return
	}
	if b.free {
		panic("buffer: freed twice")
	}
	b.Bytes, b.free = nil, true
	if len(b.whole) <= largest {
		pools[classOf(len(b.whole))].Put(b)
	}
}

func sizeOf(class int) int {
	return smallest / 4 * (4 + class%4) << (class / 4)
}

// classOf returns the first class whose buffers hold n bytes.
func classOf(n int) int {
	if n <= smallest {
		return 0
	}
	doublings := bits.Len(uint(n-1)/smallest) - 1
	base := smallest << doublings
	return 4*doublings + (n-1-base)/(base/4) + 1
}
