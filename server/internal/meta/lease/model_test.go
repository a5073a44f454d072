package lease

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

var seed = flag.Uint64("seed", rand.Uint64(), "seed of the first random history")

const files = 3

// A world has clients that keep to the protocol, and a network that delivers
// their messages in any order.
type world struct {
	*testing.T
	random  *rand.Rand
	table   *Table
	now     time.Time
	clients map[uint64]*client
	lastID  uint64
	network []func()
	waiting []*call
}

// A client has what one session believes, by inode.
type client [files]struct {
	lease     wire.Lease
	seq, void uint64
	named     bool
}

// A call is a request, which attempt tries to get through.
type call struct {
	Request
	attempt func(*Request) bool
}

func TestRandomHistories(t *testing.T) {
	for history := range uint64(300) {
		w := &world{T: t, random: rand.New(rand.NewPCG(*seed+history, 0)), now: time.Unix(1e9, 0), clients: map[uint64]*client{}}
		w.table = New(100, w.recall)
		if w.run(); t.Failed() {
			t.Fatalf("run again with -seed %d", *seed+history)
		}
	}
}

func (w *world) run() {
	for range 4 {
		w.join()
	}
	for range 400 {
		if w.random.IntN(3) == 0 || !w.advance() {
			w.act()
		}
		w.now = w.now.Add(time.Duration(w.random.IntN(40)) * time.Millisecond)
		w.checkBeliefs()
	}
	// With nothing new asked, every request gets through.
	for steps := 0; w.advance(); steps++ {
		if w.checkBeliefs(); steps > 100_000 {
			w.Error("the requests keep each other from getting through")
			return
		}
	}
	if len(w.waiting) > 0 {
		w.Errorf("%d requests wait for good", len(w.waiting))
		return
	}
	for id := range w.clients {
		w.table.DropSession(id)
	}
	if len(w.table.inodes)+len(w.table.sessions) > 0 {
		w.Errorf("%d inodes and %d sessions are left in the table", len(w.table.inodes), len(w.table.sessions))
	}
}

func (w *world) join() {
	w.lastID++
	w.clients[w.lastID] = &client{}
}

// send delivers a message later, if its session is still alive.
func (w *world) send(session uint64, deliver func(*client)) {
	w.network = append(w.network, func() {
		if c := w.clients[session]; c != nil {
			deliver(c)
		}
	})
}

// advance delivers a message or retries a woken request, if there is one.
func (w *world) advance() bool {
	woken := slices.DeleteFunc(slices.Clone(w.waiting), func(c *call) bool { return len(c.Woken()) == 0 })
	if len(woken)+len(w.network) == 0 {
		return false
	}
	if i := w.random.IntN(len(woken) + len(w.network)); i < len(w.network) {
		deliver := w.network[i]
		w.network = slices.Delete(w.network, i, i+1)
		deliver()
	} else {
		c := woken[i-len(w.network)]
		<-c.Woken()
		w.try(c)
	}
	return true
}

func (w *world) try(c *call) {
	w.waiting = slices.DeleteFunc(w.waiting, func(other *call) bool { return other == c })
	if w.clients[c.Session] == nil || c.attempt(&c.Request) {
		w.table.Done(&c.Request)
		return
	}
	c.Woken()
	w.waiting = append(w.waiting, c)
}

func (w *world) act() {
	session := w.lastID
	for range 8 {
		if id := 1 + w.random.Uint64N(w.lastID); w.clients[id] != nil {
			session = id
		}
	}
	ino, other, named := w.random.Uint64N(files), w.random.Uint64N(files), w.random.IntN(2) == 0
	ask := func(attempt func(*Request) bool) { w.try(&call{Request{Session: session}, attempt}) }
	switch move := w.random.IntN(40); {
	case move < 22:
		want, shareable := wire.Want(w.random.IntN(len(wire.Want_name))), ino != 0
		ask(func(r *Request) bool { return w.acquire(r, ino, want, shareable, named) })
	case move < 30:
		ask(func(r *Request) bool { return w.change(r, named, ino, other) })
	case move < 34:
		ask(func(r *Request) bool { return w.grant(r, ino, w.table.Free(r, ino, w.now), named) })
	case move < 39:
		w.yield(session, &wire.Recall{Ino: ino, Keep: []wire.Lease{none, hold, read}[w.random.IntN(3)]})
	default:
		delete(w.clients, session)
		w.table.DropSession(session)
		w.join()
	}
}

func (w *world) acquire(r *Request, ino uint64, want wire.Want, shareable, named bool) bool {
	lease, ok := w.table.Acquire(r, ino, want, shareable, w.now)
	if !ok {
		return false
	}
	enough := map[wire.Want]bool{
		wire.Want_WANT_ATTRS: lease > hold, wire.Want_WANT_READ: lease > hold, wire.Want_WANT_CACHE: lease.Caches(),
		wire.Want_WANT_WRITE: lease.Writes(), wire.Want_WANT_EXCLUSIVE: lease == exclusive,
	}
	if !enough[want] || lease.Shared() && !shareable {
		w.Errorf("%v was answered with %v, shareable %t", want, lease, shareable)
	}
	return w.grant(r, ino, lease, named)
}

// change alters inodes, which no other client may then be caching or writing.
func (w *world) change(r *Request, unnames bool, inos ...uint64) bool {
	var unname *wire.Name
	if unnames {
		unname = &wire.Name{}
	}
	ok := true
	for _, ino := range inos {
		ok = w.table.Change(r, ino, Effect{Unname: unname}, w.now) && ok
	}
	for id, c := range w.clients {
		for _, ino := range inos {
			if has := c[ino]; ok && (has.lease == sharedWrite || id != r.Session && (has.lease > hold || unnames && has.named)) {
				w.Errorf("session %d changed inode %d while session %d had %+v", r.Session, ino, id, has)
			}
		}
	}
	return ok
}

func (w *world) grant(r *Request, ino uint64, lease wire.Lease, named bool) bool {
	if lease != none {
		seq := w.table.Grant(ino, r.Session, lease, named)
		w.send(r.Session, func(c *client) {
			if has := &c[ino]; seq > has.void {
				if has.named = has.named || named; seq > has.seq {
					has.lease, has.seq = lease, seq
				}
			}
		})
	}
	return true
}

func (w *world) recall(session uint64, r *wire.Recall) {
	w.send(session, func(c *client) {
		if r.Seq > c[r.Ino].seq {
			w.yield(session, r)
		}
	})
}

func (w *world) yield(session uint64, r *wire.Recall) {
	has := &w.clients[session][r.Ino]
	has.lease = has.lease.Within(r.Keep)
	has.named = has.named && r.Unname == nil && has.lease != none
	has.void = max(has.void, has.seq, r.Seq)
	kept := &wire.Held{Ino: r.Ino, Lease: has.lease, Seq: max(has.seq, r.Seq), Open: w.random.IntN(2) == 0}
	w.send(session, func(*client) { w.table.Release(session, kept, w.now) })
}

// checkBeliefs fails if two clients would act on leases that conflict, or if one
// counts on an inode that the table would let be deleted.
func (w *world) checkBeliefs() {
	for ino := range uint64(files) {
		var count [exclusive + 1]int
		for id, c := range w.clients {
			if count[c[ino].lease]++; c[ino].lease != none && w.table.Holders(ino).Of(id) == none {
				w.Errorf("session %d has %v on inode %d, unknown to the table", id, c[ino].lease, ino)
			}
		}
		users := count[read] + count[sharedRead] + count[sharedWrite] + count[exclusive]
		if count[exclusive] > 0 && users > 1 || count[read] > 0 && count[sharedWrite] > 0 {
			w.Errorf("inode %d has these numbers of holders, by lease: %v", ino, count)
		}
	}
}
