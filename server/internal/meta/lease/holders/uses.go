package holders

import (
	"slices"

	"github.com/pfs/pfs/internal/wire"
)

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

// Begin records a use that begins under a lesser lease than it usually does.
func (h *Holder) Begin(use Use) { h.uses |= use }

// MayHave reports whether the holder may have that use.
func (h *Holder) MayHave(use Use) bool { return h.uses&use != 0 || use == Writing && h.lease.Writes() }

// Stated reports whether it has stated that use in its answer to a recall whose seq is at least since.
func (h *Holder) Stated(use Use, since uint64) bool { return h.uses&use != 0 && h.answered >= since }

// MayBeWriting reports whether another session may have the file open for writing.
func (l List) MayBeWriting(session uint64) bool {
	return slices.ContainsFunc(l, func(h Holder) bool { return h.session != session && h.MayHave(Writing) })
}
