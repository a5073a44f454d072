// Package writebehind gathers a file's small writes into batches, within a bound on
// memory, and keeps track of all writes that are on their way to the I/O servers, so that
// those which overlap arrive in order.
//
// It does no I/O. Its user sends each batch, and says when that has ended.
package writebehind

import (
	"time"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/striping"
)

const (
	// The batches of a file grow from minBatch to MaxBatch. A write is never split
	// between two, so that it reaches each server whole. A longer one is a batch of its
	// own length.
	minBatch = 64 << 10
	MaxBatch = 1 << 20
	// LargeWrite is the size from which a write should be staged.
	LargeWrite = 256 << 10
	// maxSegments bounds the separate ranges of one batch.
	maxSegments = 1024
	// maxLag stops a writer whose servers have fallen this far behind, so that a
	// recall never has much to wait for.
	maxLag = time.Second
)

// A Pool is the memory that all files have for write-behind. used is the size of the
// buffers of all batches that have not ended. The monitor's mutex guards it.
type Pool struct {
	mon         *monitor.Monitor
	used, limit int64
	freed       monitor.Signal
}

// NewPool returns a pool of limit bytes.
func NewPool(mon *monitor.Monitor, limit int64) *Pool { return &Pool{mon: mon, limit: limit} }

// Used returns the bytes in use.
func (p *Pool) Used() int64 { return p.used }

// Fits reports whether there is room for n more bytes. An empty pool takes any number.
func (p *Pool) Fits(n int64) bool { return p.used == 0 || p.used+n <= p.limit }

// Freed returns the signal that fires when memory comes back.
func (p *Pool) Freed() *monitor.Signal { return &p.freed }

// window returns how many bytes in flight keep all of a file's servers busy.
func (p *Pool) window(pattern striping.Map) int64 {
	return min(4*int64(pattern.Objects())*max(pattern.Unit(), MaxBatch), p.limit*3/4)
}

func (p *Pool) newBatch(size int) *Batch {
	p.used += int64(size)
	return &Batch{buf: buffer.Get(size)}
}

func (p *Pool) free(b *Batch) {
	p.used -= int64(len(b.buf.Bytes))
	b.buf.Free()
	p.freed.Fire()
}

// Stage copies a large write into a batch of its own, without the mutex. [Queue.Append]
// may then take the batch. Either way the caller must Unstage it.
func (p *Pool) Stage(data []byte) *Batch {
	b := p.newBatch(len(data))
	p.mon.Unlocked(func() { copy(b.buf.Bytes, data) })
	return b
}

// Unstage frees a staged batch, unless a queue has taken it.
func (p *Pool) Unstage(b *Batch) {
	if b.session == nil {
		p.free(b)
	}
}
