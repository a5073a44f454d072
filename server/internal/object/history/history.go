// Package history keeps an I/O server's record of how far its folder and the metadata
// server have got. Whichever of them has gone back in time is found out by it when they meet.
//
// # Stored format
//
// The file is changed in place, so that it can be kept on a full disk. It has the same
// record at offsets 0 and 4096, in case one block goes bad. Numbers are little-endian.
//
//	0    "pfsH"
//	4    CRC32C of the rest of the record
//	8    uint64 progress
//	16   uint64 sequence
//	24   uint64 durable
//	32   uint64 the metadata epoch in which the sequence was heard
//	40   1 if the server stopped cleanly
//
// [wire.History] says what the fields mean. A folder without a readable record is as old as can be.
package history

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// progressPause spaces the rises of the progress, each of which takes a sync.
	progressPause = time.Second
	// maxHeard bounds the sequences that wait for a sync of the objects.
	maxHeard = 64
)

// Objects is what a history needs to know of the store.
type Objects interface {
	// Changes rises with every change to an object, and again when that has become durable.
	Changes() uint64
	// SyncedAt is a moment such that every change answered before it is durable.
	SyncedAt() time.Time
}

// A History is safe for concurrent use. It reports a progress only once that is
// durable, or a power cut would pass for a rollback.
type History struct {
	disk disk.Disk
	wake chan struct{}

	// writer has an element while the file is being written, and guards what follows.
	writer     chan struct{}
	file       disk.File // nil until there is one
	written    record
	changes    uint64 // of the objects, when the progress last rose
	progressAt time.Time

	mu     sync.Mutex
	latest record
	heard  []heard // in order
}

type heard struct {
	sequence uint64
	at       time.Time
}

// Load reads a folder's history, and changes nothing. epoch is the highest metadata
// epoch that the folder has seen.
func Load(d disk.Disk, epoch uint64) (*History, error) {
	h := &History{disk: d, wake: make(chan struct{}, 1), writer: make(chan struct{}, 1)}
	file, err := d.Open(fileName)
	if errors.Is(err, fs.ErrNotExist) {
		return h, nil
	} else if err != nil {
		return nil, err
	}
	if h.written, err = read(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if h.file, h.latest = file, h.written; h.latest.epoch < epoch {
		// A program of the first release has run since, and may have restored the metadata.
		h.latest.sequence, h.latest.durable = 0, 0
	}
	return h, nil
}

// Forget makes the folder count as old as can be. It is for one that has lost its objects,
// and must come before Begin.
func (h *History) Forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.latest = record{}
}

// Report returns what the metadata server is to hear.
func (h *History) Report() *wire.History {
	r := h.current()
	return &wire.History{Progress: r.progress, Sequence: r.sequence, Durable: r.durable, Stopped: r.stopped}
}

func (h *History) current() record {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.latest
}

// Begin durably raises the progress, to at least that. The server must not serve before it has.
func (h *History) Begin(progress uint64) error {
	h.writer <- struct{}{}
	defer func() { <-h.writer }()
	return h.raise(progress, false)
}

// EnterEpoch durably notes a new epoch of the metadata server, which has that sequence.
// It must come before the folder's label has the epoch, or after a crash in between
// the first release would seem to have run, and the folder to be as old as can be.
func (h *History) EnterEpoch(epoch, sequence uint64) error {
	h.writer <- struct{}{}
	defer func() { <-h.writer }()
	if h.file == nil || epoch <= h.written.epoch {
		return nil
	}
	h.mu.Lock()
	if h.latest.epoch = epoch; sequence < h.latest.sequence {
		// The metadata server is of the first release.
		h.heard, h.latest.sequence, h.latest.durable = nil, 0, 0
	}
	h.mu.Unlock()
	return h.write(h.current(), true)
}

// Hear takes the metadata server's sequence, once the folder has the map of that moment.
func (h *History) Hear(sequence, epoch uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if sequence < h.latest.sequence {
		// The metadata server is of the first release.
		h.heard, h.latest.durable = nil, 0
	}
	if sequence != h.latest.sequence || len(h.heard) == 0 && sequence != h.latest.durable {
		h.heard = append(h.heard[:min(len(h.heard), maxHeard-1)], heard{sequence, time.Now()})
	}
	h.latest.sequence, h.latest.epoch = sequence, epoch
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

// Keep stores what has been heard, and raises the progress soon after the objects have
// changed, until ctx ends. It runs apart from the heartbeat, which a busy disk must not hold up.
func (h *History) Keep(ctx context.Context, objects Objects, outcome func(error)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.wake:
		}
		outcome(h.store(objects, progressPause))
	}
}

// Store is what Keep does, at once.
func (h *History) Store(objects Objects) error { return h.store(objects, 0) }

func (h *History) store(objects Objects, pause time.Duration) error {
	h.writer <- struct{}{}
	defer func() { <-h.writer }()
	h.noteSynced(objects.SyncedAt())
	changes, r := objects.Changes(), h.current()
	switch {
	case changes != h.changes && time.Since(h.progressAt) >= pause:
		if err := h.raise(0, false); err != nil {
			return err
		}
		h.changes, h.progressAt = changes, time.Now()
	case r != h.written:
		// Within an epoch, an older sequence only makes the folder seem older than it is.
		return h.write(r, r.epoch != h.written.epoch)
	}
	return nil
}

func (h *History) noteSynced(at time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for ; len(h.heard) > 0 && h.heard[0].at.Before(at); h.heard = h.heard[1:] {
		h.latest.durable = h.heard[0].sequence
	}
}

// Stop records that the server has stopped, with all of its objects synced.
func (h *History) Stop() error {
	h.writer <- struct{}{}
	defer func() { <-h.writer }()
	h.mu.Lock()
	h.heard, h.latest.durable = nil, h.latest.sequence
	h.mu.Unlock()
	return h.raise(0, true)
}

// Close releases the file.
func (h *History) Close() error {
	if h.file == nil {
		return nil
	}
	return h.file.Close()
}

func (h *History) raise(least uint64, stopped bool) error {
	r := h.current()
	r.progress, r.stopped = max(r.progress+1, least), stopped
	if err := h.write(r, true); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.latest.progress, h.latest.stopped = r.progress, r.stopped
	return nil
}

func (h *History) write(r record, durably bool) (err error) {
	switch {
	case h.file == nil:
		if err = h.disk.Replace(fileName, r.encode()); err == nil {
			h.file, err = h.disk.Open(fileName)
		}
	case durably:
		err = h.file.WriteSync(r.encode(), 0)
	default:
		err = h.file.WriteAt(r.encode(), 0)
	}
	if err == nil {
		h.written = r
	}
	return err
}
