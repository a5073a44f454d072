package journal

import (
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/server/internal/meta/records"
)

// A Write sets a key, or deletes it if it has neither a value nor a record. It must not be
// copied once it has been appended.
type Write struct {
	Key   string
	Value []byte
	// Record stands for the value, and is encoded by whoever needs that first. So that work
	// need not be done under the guard. The record must not change until Encode has returned.
	Record proto.Message
	// Live says that the record goes on changing under the guard. It is encoded as its batch
	// is closed, and so only once, however many operations of the batch have changed it.
	Live bool

	encoded sync.Once
	batch   Batch
	index   int // in its batch
}

// Encode turns the record into the value, unless it is live.
func (w *Write) Encode() {
	if !w.Live {
		w.freeze()
	}
}

func (w *Write) freeze() {
	w.encoded.Do(func() {
		if w.Record != nil {
			w.Value = records.Encode(w.Record)
		}
	})
}

// current returns the value. It needs the guard if the record is live.
func (w *Write) current() []byte {
	if w.Live {
		return records.Encode(w.Record)
	}
	w.freeze()
	return w.Value
}

// A batch has the last write of each of its keys.
type batch struct {
	number Batch
	writes []*Write
	// live has the indexes that a live write has had.
	live []int
	// waiters counts the calls of Wait. The first is the batch's leader.
	waiters int
	// done is closed when the batch is durable, or never will be.
	done chan struct{}
}

func newBatch(number Batch, capacity int) *batch {
	return &batch{number: number, writes: make([]*Write, 0, capacity), done: make(chan struct{})}
}

// add takes a write, whose key's last write is before, or nil if that is not pending.
func (b *batch) add(w, before *Write) {
	replaces := before != nil && before.batch == b.number
	if w.batch = b.number; replaces {
		w.index = before.index
		b.writes[w.index] = w
	} else {
		w.index = len(b.writes)
		b.writes = append(b.writes, w)
	}
	if w.Live && (!replaces || !before.Live) {
		b.live = append(b.live, w.index)
	}
}

// freezeLive encodes the live records. It needs the guard.
func (b *batch) freezeLive() {
	for _, index := range b.live {
		b.writes[index].freeze()
	}
}
