package layers

import (
	"sync"

	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

// maxSavedPages bounds the pages whose saved blocks are remembered, to about 30 MB for 512 GiB.
const maxSavedPages = 256 << 10

// savedBlocks remembers which blocks are durable on every copy of a layer. That the primary has a
// block does not show this. One that is forgotten is saved again. The zero value is empty.
type savedBlocks struct {
	mu    sync.Mutex
	pages map[savedPage]blockBits
}

// A savedIn is a layer in one epoch of its group.
type savedIn struct {
	key             format.Key
	snapshot, epoch uint64
}

type savedPage struct {
	savedIn
	number int64
}

type blockBits [format.PageBlocks / 64]uint64

// eachPage visits the part that each page has of some blocks.
func eachPage(blocks span.Set, visit func(number int64, part span.Span)) {
	for _, s := range blocks {
		for number := s.Lo / format.PageSize; number*format.PageSize < s.Hi; number++ {
			visit(number, s.Intersect(span.Of(number*format.PageSize, (number+1)*format.PageSize)))
		}
	}
}

func bitOf(off int64) (word int64, bit uint64) {
	block := off % format.PageSize / format.BlockSize
	return block / 64, 1 << (block % 64)
}

// lacking returns those of the blocks that are not known to be saved.
func (b *savedBlocks) lacking(in savedIn, blocks span.Set) (lacking span.Set) {
	b.mu.Lock()
	defer b.mu.Unlock()
	eachPage(blocks, func(number int64, part span.Span) {
		bits, some := b.pages[savedPage{in, number}]
		if !some {
			lacking = lacking.Add(part)
			return
		}
		for off := part.Lo; off < part.Hi; off += format.BlockSize {
			if word, bit := bitOf(off); bits[word]&bit == 0 {
				lacking = lacking.Add(span.Of(off, off+format.BlockSize))
			}
		}
	})
	return lacking
}

func (b *savedBlocks) add(in savedIn, blocks span.Set) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pages == nil || len(b.pages) >= maxSavedPages {
		b.pages = map[savedPage]blockBits{}
	}
	eachPage(blocks, func(number int64, part span.Span) {
		bits := b.pages[savedPage{in, number}]
		for off := part.Lo; off < part.Hi; off += format.BlockSize {
			word, bit := bitOf(off)
			bits[word] |= bit
		}
		b.pages[savedPage{in, number}] = bits
	})
}
