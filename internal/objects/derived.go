package objects

import (
	"context"
	"slices"
	"sync"

	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/internal/wire"
)

// maxDerived bounds the bytes that wait for a read to come for them.
const maxDerived = 16 << 20

// derivedShards has bytes that one read of a file with parity computes for another. While two objects are away,
// a program that reads in order needs the same range of both, and each would take all the others to compute.
// Objects with parity never change, so no entry goes out of date. The zero value is empty.
type derivedShards struct {
	mu      sync.Mutex
	waiting []*promise // the oldest first
	bytes   int64
}

type shardID struct {
	name  uint64
	index int
	run   split.Run
}

// A promise is a shard that some read is computing.
type promise struct {
	id   shardID
	buf  *buffer.Buffer
	done chan struct{}
	kept bool // set before done is closed
}

// claim takes the promise of a message's bytes. If there is none, it returns by index the promises that the
// caller must settle: those of the same range in the other objects of data whose groups are away.
func (d *derivedShards) claim(n *wire.Inode, m split.Message, away func(group uint32) bool) (ready *promise, promised map[int]*promise) {
	if len(m.Runs) != 1 || m.Runs[0].Count != 1 {
		return nil, nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	id := shardID{n.ObjectIno(), m.Object, m.Runs[0]}
	if at := d.find(id); at >= 0 {
		return d.remove(at), nil
	}
	promised = map[int]*promise{}
	for index, group := range n.Groups {
		if id.index = index; index != m.Object && away(group) && id.run.Offset < n.EndOf(index) && d.find(id) < 0 {
			promised[index] = &promise{id: id, buf: buffer.Get(m.Len()), done: make(chan struct{})}
			d.waiting, d.bytes = append(d.waiting, promised[index]), d.bytes+id.run.Length
		}
	}
	const maxWaiting = 64 // so that a search is short
	for d.bytes > maxDerived || len(d.waiting) > maxWaiting {
		d.remove(0) // its buffer may still be in use, and is left to the collector
	}
	return nil, promised
}

func (d *derivedShards) find(id shardID) int {
	return slices.IndexFunc(d.waiting, func(p *promise) bool { return p.id == id })
}

func (d *derivedShards) remove(at int) *promise {
	p := d.waiting[at]
	d.waiting, d.bytes = slices.Delete(d.waiting, at, at+1), d.bytes-p.id.run.Length
	return p
}

func (p *promise) settle(kept bool) {
	p.kept = kept
	close(p.done)
}

// copyTo waits for the shard, and reports whether it has come. p may be nil.
func (p *promise) copyTo(ctx context.Context, out []byte) bool {
	if p == nil {
		return false
	}
	select {
	case <-p.done:
	case <-ctx.Done():
		return false
	}
	defer p.buf.Free()
	if p.kept {
		copy(out, p.buf.Bytes)
	}
	return p.kept
}
