package holders

import (
	"slices"

	"github.com/pfs/pfs/internal/wire"
)

// A delegation marks a write lease whose holder answers changes by itself, and sends them later.
// What is stored of the inode may then be behind, so no other session may look at it.
//
// An exclusive delegation covers the whole inode. A shared one is for a folder that several
// sessions change. It covers the permissions, which nobody changes meanwhile, and the free names
// that its holder has reserved. So it lets others use any other name.
type delegation struct {
	reserved map[string]struct{}
	// reservesAll is set after a restart, which has forgotten the names.
	reservesAll bool
}

// Shares reports whether the lease is a shared delegation.
func (h *Holder) Shares() bool { return h.delegation != nil && h.lease == sharedWrite }

// A Look is how much of an inode an operation needs to be up to date.
type Look struct {
	// Partial is set if that is only its permissions, and one of its entries if Name is set.
	Partial bool
	Name    []byte
}

// Hides reports whether what is stored may be behind the holder in a part that is looked at.
func (h *Holder) Hides(look Look) bool {
	if !h.Shares() || !look.Partial {
		return h.delegation != nil
	}
	_, reserved := h.delegation.reserved[string(look.Name)]
	return look.Name != nil && (reserved || h.delegation.reservesAll)
}

// Delegate makes a write lease a delegation.
func (h *Holder) Delegate() {
	if h.delegation == nil {
		h.delegation = &delegation{}
	}
}

// Delegated reports whether the lease is a delegation.
func (h *Holder) Delegated() bool { return h.delegation != nil }

// Delegated reports whether any session has a delegation of the inode.
func (l List) Delegated() bool {
	return slices.ContainsFunc(l, func(h Holder) bool { return h.delegation != nil })
}

// DelegatedTo reports whether the session has one.
func (l List) DelegatedTo(session uint64) bool {
	h := l.Find(session)
	return h != nil && h.delegation != nil
}

// DelegatedWhole reports whether a session has an exclusive one.
func (l List) DelegatedWhole() bool {
	return slices.ContainsFunc(l, func(h Holder) bool { return h.delegation != nil && !h.Shares() })
}

// Reserve keeps a free name for a session that shares the folder, and reports whether it could.
func (l List) Reserve(session uint64, name []byte) bool {
	h := l.Find(session)
	if h == nil || !h.Shares() || h.recall != nil || len(h.delegation.reserved) >= wire.MaxReservedNames {
		return false
	}
	if h.delegation.reserved == nil {
		h.delegation.reserved = map[string]struct{}{}
	}
	h.delegation.reserved[string(name)] = struct{}{}
	return true
}

// Unreserve ends the reservation of a name that the session has taken, if there was one.
func (l List) Unreserve(session uint64, name []byte) {
	if h := l.Find(session); h != nil && h.Shares() {
		delete(h.delegation.reserved, string(name))
	}
}
