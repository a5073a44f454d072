package lease

import "github.com/pfs/pfs/internal/wire"

// Bequeath passes a session's leases on to its successor, which has none yet. No delegation
// goes with them, since the log of its intents does not.
func (t *Table) Bequeath(session, successor uint64) {
	held := t.sessions[session]
	if held == nil {
		return
	}
	t.sessions[successor] = held
	delete(t.sessions, session)
	for ino := range held {
		n := t.inodes[ino]
		n.holders.Find(session).PassTo(successor)
		t.changed(ino, n)
	}
}

// Inherit cuts a successor's lease back to what it claims, and returns what is left. The recalls
// that it has been sent are void, so it must be granted that lease anew.
func (t *Table) Inherit(successor uint64, claim *wire.Held) wire.Lease {
	n := t.peek(claim.Ino)
	h := n.holders.Find(successor)
	if h == nil {
		return none
	}
	wrote := h.Lease().Writes()
	h.Inherit(claim)
	n.clean = n.clean && (!wrote || h.Lease().Writes() && !claim.Abandoned)
	t.changed(claim.Ino, n)
	return h.Lease()
}

// DropUnclaimed takes away a successor's other leases, as the end of a session does.
func (t *Table) DropUnclaimed(successor uint64, claimed map[uint64]bool) {
	for ino := range t.sessions[successor] {
		if !claimed[ino] {
			t.drop(ino, successor)
		}
	}
}
