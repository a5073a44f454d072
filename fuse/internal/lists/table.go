package lists

import (
	"context"
	"sync"
	"time"

	"github.com/pfs/pfs/internal/rpc/buffer"
)

const (
	// A transfer that has waited for its caller for staleAfter gives way to one that needs its
	// memory. That is how those of killed and stopped callers end.
	staleAfter = 2 * time.Second
	// overhead is charged for each transfer, and so bounds their number.
	overhead = 32 << 10
	// pieceCost is about what the engine takes to sort a piece and put it in a message. For small
	// pieces that is far more than their bytes.
	runCost, pieceCost = 32, 80
	// maxCost is that of the largest transfer.
	maxCost = maxBytes + maxRuns*runCost + maxPieces*pieceCost + overhead
)

// A transfer is one list on its way.
type transfer struct {
	token uint64
	from  Origin
	op    Op
	// pieces is the number that was announced, and that cost covers.
	pieces, cost int64

	// ahead is set once the transfer is being read ahead.
	ahead *readAhead
	// busy is set while a request uses the transfer, and only that request may touch the rest.
	busy bool
	// released is set if its file was closed while it was busy. It then ends with that use.
	released bool
	// since is when it began to wait: for memory, then for its caller, and again once it has read.
	since time.Time

	runs   []run // its capacity is the number that was announced
	memory *buffer.Buffer
	// packed is what a write has received so far, or what a read has yet to hand over.
	packed []byte
}

// A table holds the transfers of a mount, and shares out their memory. They may take the budget
// together. So that no user can keep others waiting, each may have one transfer beyond that, for as
// long as the reserve lasts.
type table struct {
	budget, reserve int64

	mu        sync.Mutex
	transfers map[uint64]*transfer
	ofUser    map[uint32]int
	used      int64
	// waiting has the transfers that are not in the table yet, in the order in which they came.
	waiting []*transfer
	// changed is closed and replaced when one of those may have got its turn.
	changed chan struct{}
}

func newTable(budget int64) *table {
	return &table{budget: budget, reserve: 4 * maxCost, transfers: map[uint64]*transfer{}, ofUser: map[uint32]int{}, changed: make(chan struct{})}
}

// begin returns a new transfer, which is busy.
func (t *table) begin(ctx context.Context, from Origin, h header) (*transfer, error) {
	tr := &transfer{from: from, op: h.Op, pieces: int64(h.Pieces), busy: true}
	tr.cost = int64(h.Bytes) + int64(h.TotalRuns)*runCost + tr.pieces*pieceCost + overhead
	if err := t.awaitRoom(ctx, tr, h.Flags&flagAhead == 0); err != nil {
		return nil, err
	}
	tr.since, tr.runs, tr.memory = time.Now(), make([]run, 0, h.TotalRuns), buffer.Get(int(h.Bytes))
	tr.packed = tr.memory.Bytes[:0]
	return tr, nil
}

// enter returns a transfer of a user and makes it busy, or nil if there is none to be had.
func (t *table) enter(token uint64, uid uint32) *transfer {
	t.mu.Lock()
	defer t.mu.Unlock()
	tr := t.transfers[token]
	if tr == nil || tr.busy || tr.from.UID != uid {
		return nil
	}
	tr.busy = true
	return tr
}

// leave ends a request's use of a transfer.
func (t *table) leave(tr *transfer, ended bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if tr.busy = false; ended || tr.released {
		t.drop(tr)
	}
}

// release ends the transfers of a handle, and returns once no read uses its file any more.
func (t *table) release(handle uint64) {
	var reads []*readAhead
	t.mu.Lock()
	for _, tr := range t.transfers {
		switch {
		case tr.from.Handle != handle:
		case !tr.busy:
			t.drop(tr)
		default:
			if tr.released = true; tr.ahead != nil {
				tr.ahead.cancel()
				reads = append(reads, tr.ahead)
			}
		}
	}
	t.mu.Unlock()
	for _, a := range reads {
		<-a.done
	}
}

func (t *table) dropStale() {
	for _, tr := range t.transfers {
		if !tr.busy && time.Since(tr.since) >= staleAfter {
			t.drop(tr)
		}
	}
}

func (t *table) drop(tr *transfer) {
	delete(t.transfers, tr.token)
	if t.ofUser[tr.from.UID]--; t.ofUser[tr.from.UID] == 0 {
		delete(t.ofUser, tr.from.UID)
	}
	t.used -= tr.cost
	tr.memory.Free()
	t.wake()
}

func (t *table) inUse() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.used
}
