package store

import (
	"context"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/volume"
)

const (
	// writebackSize is how much dense writing starts the disk on it.
	writebackSize = 4 << 20
	maxWritebacks = 64
	// streamWrite is the least write that counts as part of a stream. Smaller ones are likely to
	// be followed by others into the same blocks, which would then have to be read from the disk.
	streamWrite = 256 << 10
	// uncacheSize is how far back from a writeback the bytes of a spare stream are dropped from
	// memory. Those that the disk has not taken yet get their turn with a later one.
	uncacheSize = 8 * writebackSize
)

// trim frees the disk that the filesystem holds ready past the object's end. It locks the object itself.
func (o *object) trim() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.deleted && o.exists() {
		_ = o.store.volume.ChangeFailed(volume.Trim(o.files.Data)) // it only takes up room, unless the disk has failed
	}
}

// Uncache frees the memory of those bytes of a page that are on the disk.
func (s *Store) Uncache(ref *wire.Object, off int64) {
	o := s.lock(format.KeyOf(ref))
	defer o.unlock()
	if o.exists() {
		volume.Uncache(o.files.Data, span.Of(off, off+pageSize))
	}
}

// recentWrites is an object's latest writes, which the disk has not been started on.
type recentWrites struct {
	bounds span.Span
	bytes  int64
}

// note takes a write, and returns the bytes on which to start the disk, if enough have been
// written densely. That leaves a sync little to do. Scattered writes gather in the kernel.
func (w *recentWrites) note(s span.Span) span.Span {
	if w.bytes == 0 {
		w.bounds = s
	}
	w.bounds = span.Of(min(w.bounds.Lo, s.Lo), max(w.bounds.Hi, s.Hi))
	if w.bytes += s.Len(); w.bytes < writebackSize {
		return span.Span{}
	}
	// The last block is likely to be written again.
	whole, written := span.Of(w.bounds.Lo, span.RoundDown(w.bounds.Hi, blockSize)), w.bytes
	if w.bytes = 0; whole.Len() > 4*written {
		return span.Span{}
	}
	return whole
}

type writeback struct {
	file disk.File
	span.Span
	// uncache is set if the bytes before these are not worth their memory.
	uncache bool
}

func (s *Store) startWriteback(w writeback) {
	select {
	case s.writebacks <- w:
	default: // the disk has enough to do
	}
}

// writeBack runs apart from requests because the call waits for a busy disk.
func (s *Store) writeBack(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case w := <-s.writebacks:
			if w.uncache {
				volume.Uncache(w.file, span.Of(max(0, w.Lo-uncacheSize), w.Lo))
			}
			w.file.Writeback(w.Lo, w.Len())
		}
	}
}
