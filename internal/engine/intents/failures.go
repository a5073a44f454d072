package intents

import (
	"maps"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/wire"
)

// ErrLost is what a sync reports after an eviction has taken changes that had returned.
var ErrLost = wire.Errorf(syscall.EIO, "the client was out of contact for too long, and may have lost its latest changes in folders that are durable only at fsync")

// Failures counts the times that changes were lost after they had returned. A sync of any file or
// folder covers those, so as with errseq_t in Linux each one that is open reports a loss once. So
// does one that is opened later, unless the loss has been reported by then.
type Failures struct {
	// Changed, if it is set, follows each loss and each report.
	Changed func()

	count  uint64
	last   error
	opened Cursor // the latest
	// The cursors from exemptFrom on came after the last loss was reported. It is 0 until then.
	exemptFrom Cursor
	told       map[Cursor]bool
}

// A Cursor stands for an open file or folder. No two of a client's are the same.
type Cursor uint64

// Add notes a loss.
func (f *Failures) Add(err error) {
	f.count, f.last, f.exemptFrom, f.told = f.count+1, err, 0, map[Cursor]bool{}
	notify(f.Changed)
}

// Open returns the cursor of a file or folder that is being opened.
func (f *Failures) Open() Cursor {
	f.opened++
	return f.opened
}

// Report returns the last failure if the cursor has yet to report it.
func (f *Failures) Report(c Cursor) error {
	if f.last == nil || f.exemptFrom != 0 && c >= f.exemptFrom || f.told[c] {
		return nil
	}
	if f.told[c] = true; f.exemptFrom == 0 {
		f.exemptFrom = f.opened + 1
	}
	notify(f.Changed)
	return f.last
}

// Record returns the last loss for a successor, or nil.
func (f *Failures) Record() *ledger.LostChanges {
	if f.last == nil {
		return nil
	}
	r := &ledger.LostChanges{Failure: ledger.FailureOf(f.last), ExemptFrom: uint64(f.exemptFrom)}
	for _, c := range slices.Sorted(maps.Keys(f.told)) {
		r.Told = append(r.Told, uint64(c))
	}
	return r
}

// Inherit takes a predecessor's record, which may be nil. New cursors come after latest.
func (f *Failures) Inherit(r *ledger.LostChanges, latest Cursor) {
	f.last, f.opened, f.exemptFrom, f.told = r.GetFailure().Err(), latest, Cursor(r.GetExemptFrom()), map[Cursor]bool{}
	for _, c := range r.GetTold() {
		f.told[Cursor(c)] = true
	}
}

func notify(changed func()) {
	if changed != nil {
		changed()
	}
}
