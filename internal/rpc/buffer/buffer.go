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
	// largestPooled is the size past which a class has a stack, and not a pool.
	largestPooled = 64 << 10
)

// Both are by class.
var (
	pools  = make([]sync.Pool, classOf(largestPooled)+1)
	stacks = make([]stack, classOf(largest)+1)
)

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
	var b *Buffer
	class := classOf(n)
	if n <= largestPooled {
		b, _ = pools[class].Get().(*Buffer)
	} else {
		b = stacks[class].get()
	}
	if b == nil {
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
	switch size := len(b.whole); {
	case size <= largestPooled:
		pools[classOf(size)].Put(b)
	case size <= largest:
		stacks[classOf(size)].put(b)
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
