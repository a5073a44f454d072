package lease

import (
	"cmp"
	"slices"
)

// A Request is one call of a session, over all its attempts.
type Request struct {
	Session uint64

	woken   chan struct{}
	ticket  uint64   // 0 until it first queues
	queued  []uint64 // inodes
	began   uint64   // the lowest seq of a recall whose answer is new enough, or 0
	changes bool     // it waits for recalls only, not for its place in the queue
}

// Woken returns the channel that tells a waiting request to try again. Call it
// before letting go of the table.
func (r *Request) Woken() <-chan struct{} {
	if r.woken == nil {
		r.woken = make(chan struct{}, 1)
	}
	return r.woken
}

// Wake tells the request to try again, if it is waiting.
func (r *Request) Wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

func (t *Table) enqueue(r *Request, ino uint64) {
	if slices.Contains(r.queued, ino) {
		return
	}
	if r.ticket == 0 {
		t.tickets++
		r.ticket = t.tickets
	}
	r.queued = append(r.queued, ino)
	n := t.inode(ino)
	at, _ := slices.BinarySearchFunc(n.queue, r, func(a, b *Request) int { return cmp.Compare(a.ticket, b.ticket) })
	n.queue = slices.Insert(n.queue, at, r)
}

// Done takes a request out of every queue.
func (t *Table) Done(r *Request) {
	for _, ino := range r.queued {
		n := t.inodes[ino]
		n.queue = slices.DeleteFunc(n.queue, func(q *Request) bool { return q == r })
		t.changed(ino, n)
	}
	r.queued = nil
}

// isNext reports whether the request may be granted a lease on the inode now.
func (n *inode) isNext(r *Request) bool {
	if h := n.holders.Find(r.Session); h != nil && h.Recalled() {
		return false
	}
	return len(n.queue) == 0 || r.ticket != 0 && r.ticket <= n.queue[0].ticket
}
