package holders

import (
	"iter"
	"slices"

	"github.com/pfs/pfs/internal/wire"
)

// A List has the holders of one inode, and each session at most once. A pointer to a holder is
// valid until the next Add or Remove. It has no lock: that of its table guards it.
type List []Holder

// Find returns the session's holder, or nil.
func (l List) Find(session uint64) *Holder {
	for i := range l {
		if l[i].session == session {
			return &l[i]
		}
	}
	return nil
}

// Add returns a holder, with no lease yet, for a session that has none.
func (l *List) Add(session uint64) *Holder {
	*l = append(*l, Holder{session: session})
	return &(*l)[len(*l)-1]
}

// Remove forgets the session.
func (l *List) Remove(session uint64) {
	*l = slices.DeleteFunc(*l, func(h Holder) bool { return h.session == session })
}

// Of returns the session's lease.
func (l List) Of(session uint64) wire.Lease {
	if h := l.Find(session); h != nil {
		return h.lease
	}
	return none
}

// Held reports whether any session holds the inode.
func (l List) Held() bool { return len(l) > 0 }

// Sole reports whether no other session holds the inode.
func (l List) Sole(session uint64) bool {
	return !slices.ContainsFunc(l, func(h Holder) bool { return h.session != session })
}

// Readers returns the sessions that may answer for the inode's attributes without asking.
func (l List) Readers() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for _, h := range l {
			if h.lease > hold && !yield(h.session) {
				return
			}
		}
	}
}

// Written reports whether any session may be writing the file.
func (l List) Written() bool {
	return slices.ContainsFunc(l, func(h Holder) bool { return h.lease.Writes() })
}

// Shared reports whether any session is writing the file under a shared lease.
func (l List) Shared() bool {
	return slices.ContainsFunc(l, func(h Holder) bool { return h.lease == sharedWrite })
}

// SharedWith is Shared for the sessions other than that one.
func (l List) SharedWith(session uint64) bool {
	return slices.ContainsFunc(l, func(h Holder) bool { return h.lease == sharedWrite && h.session != session })
}

// Blocks reports whether any holder must give way before session gets lease.
func (l List) Blocks(session uint64, lease wire.Lease) bool {
	return slices.ContainsFunc(l, func(h Holder) bool { return h.Blocks(session, lease) })
}

// Choose returns the lease that gives a session what it wants. With share, a writer gets a shared one.
func (l List) Choose(session uint64, want wire.Want, share bool) wire.Lease {
	switch own := l.Of(session); {
	case own == exclusive, want == wire.Want_WANT_EXCLUSIVE, want == wire.Want_WANT_WRITE && !share:
		return exclusive
	case want == wire.Want_WANT_CACHE:
		return read
	case own == sharedWrite, want == wire.Want_WANT_WRITE:
		return sharedWrite
	case l.Shared():
		return sharedRead
	}
	return read
}
