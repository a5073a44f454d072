package shipping

import (
	"cmp"
	"errors"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/store"
)

const (
	// queueBytes bounds the batches that wait for keepers. It is several seconds of the
	// fastest creation of small files.
	queueBytes = 48 << 20
	// writeOverhead and batchOverhead are about what each takes beyond its keys and values.
	writeOverhead, batchOverhead = 48, 256
	// sweptPerBatch bounds the old stubs that one commit deletes. It is more than the one that it adds.
	sweptPerBatch = 4
)

// A Recorder is a store that numbers its batches, and queues them for the keepers. It
// never waits for them: when the queue is full it drops the oldest.
//
// With each batch it stores a stub, which has the batch's position and keys. The next
// process rebuilds the queue from the stubs and the keys' present values.
type Recorder struct {
	store.Store
	logged func(key string) bool
	limit  int

	mu sync.Mutex
	// queue has consecutive batches, and is never empty. The first is there only for
	// its position. The last few may not be durable yet.
	queue   []batch
	bytes   int
	durable backup.Position
	// superSum is the checksum of the Super record as of the last batch.
	superSum uint32
	// sweptTo is the number below which the store has no stubs.
	sweptTo uint64
}

type batch struct {
	backup.Position
	writes []store.Write
	bytes  int
}

func newBatch(at backup.Position, writes []store.Write) batch {
	b := batch{at, writes, batchOverhead}
	for _, w := range writes {
		b.bytes += len(w.Key) + len(w.Value) + writeOverhead
	}
	return b
}

// NewRecorder takes up where the last one on this store left off. Only the keys that
// are logged, of which Super's must be one, go into the log.
func NewRecorder(db store.Store, logged func(key string) bool) (*Recorder, error) {
	r := &Recorder{Store: db, logged: logged, limit: queueBytes}
	super, err := db.Get(tables.Super.Key())
	if err != nil {
		return nil, err
	}
	r.superSum = crc32.ChecksumIEEE(super)
	stubs, err := r.readStubs()
	if err != nil {
		return nil, err
	}
	// Each start of a server changes Super. If the last stub doesn't know it, a server
	// that keeps no stubs has run, and no keeper's log can be continued.
	last := stubs[len(stubs)-1]
	if last.superSum != r.superSum || !last.whole {
		// The number that is left out keeps the earlier stubs from ever counting again.
		stubs = []stub{{Position: backup.Position{Number: last.Number + 1, Time: time.Now().UnixNano()}}}
	}
	if err := r.rebuild(stubs); err != nil {
		return nil, err
	}
	return r, nil
}

// readStubs returns the last run of consecutive stubs, which is never empty.
func (r *Recorder) readStubs() (run []stub, err error) {
	run = []stub{{}}
	err = r.Scan(stubPrefix, tables.PrefixEnd(stubPrefix), func(key string, value []byte) bool {
		s := decodeStub(key, value)
		if last := run[len(run)-1]; !s.whole || !last.whole || s.Number != last.Number+1 {
			run = run[:0]
		}
		run, r.sweptTo = append(run, s), cmp.Or(r.sweptTo, s.Number)
		return true
	})
	return run, err
}

// rebuild puts each key's present value in the last batch that wrote it. That is enough,
// because a record always goes on to the newest durable batch.
func (r *Recorder) rebuild(stubs []stub) error {
	seen := map[string]bool{}
	for i := len(stubs) - 1; i >= 0; i-- {
		var writes []store.Write
		for _, key := range stubs[i].keys {
			if i == 0 || seen[key] {
				continue
			}
			value, err := r.Get(key)
			if err != nil {
				return err
			}
			seen[key], writes = true, append(writes, store.Write{Key: key, Value: value})
		}
		b := newBatch(stubs[i].Position, writes)
		if r.queue, r.bytes = append(r.queue, b), r.bytes+b.bytes; r.bytes > r.limit {
			break
		}
	}
	slices.Reverse(r.queue)
	r.durable = r.queue[len(r.queue)-1].Position
	r.forgetFirstWrites()
	return nil
}

// Apply relies on the store's rule that one call at a time is placing its writes.
func (r *Recorder) Apply(writes []store.Write, placed func()) error {
	logged := make([]store.Write, 0, len(writes))
	for _, w := range writes {
		if r.logged(w.Key) {
			logged = append(logged, w)
		}
	}
	if len(logged) == 0 {
		return r.Store.Apply(writes, placed)
	}
	at, own := r.enqueue(logged)
	if err := r.Store.Apply(slices.Concat(writes, own), placed); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if at.Number > r.durable.Number {
		r.durable = at
	}
	return nil
}

// enqueue returns the batch's position, and the recorder's own writes to go with it.
func (r *Recorder) enqueue(writes []store.Write) (backup.Position, []store.Write) {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := backup.Position{Number: r.queue[len(r.queue)-1].Number + 1, Time: time.Now().UnixNano()}
	for _, w := range writes {
		if tables.Table(w.Key[0]) == tables.Super {
			r.superSum = crc32.ChecksumIEEE(w.Value)
		}
	}
	b := newBatch(at, writes)
	r.queue, r.bytes = append(r.queue, b), r.bytes+b.bytes
	for r.bytes > r.limit && len(r.queue) > 1 {
		r.dropFirst()
	}
	own := append(make([]store.Write, 0, 1+sweptPerBatch), encodeStub(at, r.superSum, writes))
	for r.sweptTo = cmp.Or(r.sweptTo, at.Number); r.sweptTo < r.queue[0].Number && len(own) < cap(own); r.sweptTo++ {
		own = append(own, store.Write{Key: stubKey(r.sweptTo)})
	}
	return at, own
}

func (r *Recorder) dropFirst() {
	r.bytes -= r.queue[0].bytes
	r.queue[0], r.queue = batch{}, r.queue[1:]
	r.forgetFirstWrites()
}

func (r *Recorder) forgetFirstWrites() {
	r.bytes -= r.queue[0].bytes - batchOverhead
	r.queue[0].writes, r.queue[0].bytes = nil, batchOverhead
}

// head returns the position of the newest durable batch.
func (r *Recorder) head() backup.Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.durable
}

// oldest returns the earliest position that a log can be continued from.
func (r *Recorder) oldest() backup.Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.queue[0].Position
}

// release drops the batches up to a durable one, which no keeper needs any more.
func (r *Recorder) release(number uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.queue[0].Number < min(number, r.durable.Number) {
		r.dropFirst()
	}
}

// find returns a position's index in the queue. One of another history is not found.
func (r *Recorder) find(at backup.Position) (int, bool) {
	i := at.Number - r.queue[0].Number
	return int(i), at.Number <= r.durable.Number && i < uint64(len(r.queue)) && r.queue[i].Position == at
}

// continues reports whether the queue has all that came after a position.
func (r *Recorder) continues(at backup.Position) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, ok := r.find(at)
	return ok
}

// timeAfter returns the time of the batch that follows a number, if that is still queued.
func (r *Recorder) timeAfter(number uint64) (nanos int64, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := number + 1 - r.queue[0].Number; i < uint64(len(r.queue)) {
		return r.queue[i].Time, true
	}
	return 0, false
}

var errFellBehind = errors.New("the I/O server has fallen too far behind the log")

// record returns a record of all the durable batches after a position, or nil if there are none.
func (r *Recorder) record(from backup.Position, synced uint64) (record []byte, to backup.Position, err error) {
	r.mu.Lock()
	first, ok := r.find(from)
	var batches []batch
	if to = r.durable; ok {
		batches = slices.Clone(r.queue[first+1:][:to.Number-from.Number])
	}
	r.mu.Unlock()
	if to == from {
		return nil, to, nil
	} else if !ok {
		return nil, from, errFellBehind
	}
	latest := latestWrites(batches)
	return backup.Span{From: from, To: to, Synced: synced}.Record(func(yield func(string, []byte) bool) {
		for _, w := range latest {
			if !yield(w.Key, w.Value) {
				return
			}
		}
	}), to, nil
}

// latestWrites returns the last write of each key, which leaves out most of what a busy folder writes.
func latestWrites(batches []batch) []*store.Write {
	writes := 0
	for _, b := range batches {
		writes += len(b.writes)
	}
	latest, seen := make([]*store.Write, 0, writes), make(map[string]struct{}, writes)
	for _, b := range slices.Backward(batches) {
		for i, w := range slices.Backward(b.writes) {
			if _, later := seen[w.Key]; !later {
				latest, seen[w.Key] = append(latest, &b.writes[i]), struct{}{}
			}
		}
	}
	return latest
}

// snapshot visits the namespace as it is at one moment, and returns the position of
// that. The last batch of it may not be durable yet.
func (r *Recorder) snapshot(visit func(key string, value []byte) bool) (at backup.Position, err error) {
	// A store that has no stub yet is still at the position that the recorder began with.
	at = r.head()
	err = r.Scan(tables.First, tables.PrefixEnd(stubPrefix), func(key string, value []byte) bool {
		if key < tables.End {
			return visit(key, value)
		}
		if s := decodeStub(key, value[:min(len(value), stubHeaderSize)]); s.whole && s.Number > at.Number {
			at = s.Position
		}
		return true
	})
	return at, err
}
