package lease

import (
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/lease/holders"
)

// UsedElsewhere reports whether another session has said, since the request began, that it has
// that use of the file. If ok is false the request must wait for those that it has asked. They
// are asked by a recall that lets them keep their caches.
func (t *Table) UsedElsewhere(r *Request, ino uint64, use holders.Use) (used, ok bool) {
	if r.began == 0 {
		r.began = t.seq + 1
	}
	n := t.peek(ino)
	ok = true
	for i := range n.holders {
		switch h := &n.holders[i]; {
		case h.Session() == r.Session || !h.MayHave(use) || !recalling:
		case h.Stated(use, r.began):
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

// BeginUse is [holders.Holder.Begin] for a session's hold on a file. The others' leases must have been recalled.
func (t *Table) BeginUse(session, ino uint64, use holders.Use) {
	if h := t.peek(ino).holders.Find(session); h != nil {
		h.Begin(use)
	}
}
