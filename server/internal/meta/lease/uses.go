package lease

import "github.com/pfs/pfs/internal/wire"

// A Use is one of the two ways to have a file open that Linux keeps apart with ETXTBSY.
type Use uint8

// A session can begin a use only under a lease that the other use would recall, and states its
// uses whenever it gives up a lease. It does not say when they end, so it has to be asked.
const (
	Writing Use = 1 << iota
	Running
)

func usesOf(held *wire.Held) (uses Use) {
	if held.Open {
		uses |= Writing
	}
	if held.Running {
		uses |= Running
	}
	return uses
}

func (h *holder) mayHave(use Use) bool { return h.uses&use != 0 || use == Writing && h.lease.Writes() }

// Reclaim records a lease that was granted before a restart, with its holder's uses.
func (t *Table) Reclaim(session uint64, held *wire.Held) {
	t.Restore(held.Ino, session, held.Lease, true, held.Seq)
	h := t.inodes[held.Ino].holder(session)
	if h.uses = usesOf(held); held.Delegated && held.Lease.Writes() {
		t.setDelegation(held.Ino, h, &delegation{reservesAll: true})
	}
}

// MayBeWriting reports whether another session may have the file open for writing.
func (t *Table) MayBeWriting(ino, session uint64) bool {
	for _, h := range t.peek(ino).holders {
		if h.session != session && h.mayHave(Writing) {
			return true
		}
	}
	return false
}

// UsedElsewhere reports whether another session has said, since the request began, that it has
// that use of the file. If ok is false the request must wait for those that it has asked. They
// are asked by a recall that lets them keep their caches.
func (t *Table) UsedElsewhere(r *Request, ino uint64, use Use) (used, ok bool) {
	if r.began == 0 {
		r.began = t.seq + 1
	}
	n := t.peek(ino)
	ok = true
	for i := range n.holders {
		switch h := &n.holders[i]; {
		case h.session == r.Session || !h.mayHave(use) || !recalling:
		case h.uses&use != 0 && h.answered >= r.began:
			return true, true
		default:
			t.recall(h, &wire.Recall{Ino: ino, Keep: read}, false)
			ok = false
		}
	}
	if !ok {
		t.enqueue(r, ino)
	}
	return false, ok
}
