// Package openfiles tracks the files that are open on an inode, and which of them has
// yet to hear that a delayed write failed. It does the job of errseq_t in Linux.
package openfiles

import (
	"cmp"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// A Handle is the state of one open file. The monitor's mutex guards it, but its rights
// never change once it is open.
//
// A failed write is reported twice: by the next write, and by the next sync. Flushes
// report it until one of those has.
type Handle struct {
	// ID tells it from the client's other handles.
	ID uint64

	rights uint32
	runs   bool // it was opened to run as a program
	closed bool
	broken error // why all calls fail, as after losing writes or locks with a session
	// unreported is a failure that no write or sync has reported, and unsynced one that
	// no sync has.
	unreported, unsynced error
}

// Rights returns those that the file was opened with.
func (h *Handle) Rights() uint32 { return h.rights }

// Writes reports whether the file was opened for writing.
func (h *Handle) Writes() bool { return h.rights&wire.RightWrite != 0 }

// Closed reports whether the file has been closed.
func (h *Handle) Closed() bool { return h.closed }

// Broken returns why the file can never be used again, or nil.
func (h *Handle) Broken() error { return h.broken }

// Usable returns why calls on the file must fail, if they must.
func (h *Handle) Usable() error {
	if h.closed {
		return syscall.EBADF
	}
	return h.broken
}

// Report returns, once, the failure of a delayed write.
func (h *Handle) Report() error {
	err := h.unreported
	h.unreported = nil
	if err == nil && h.Writes() {
		err = h.Usable()
	}
	return err
}

// PutBack undoes Report for a caller whose result nobody will see.
func (h *Handle) PutBack(err error) { h.unreported = err }

// Peek is Report, but leaves the failure for the next call too.
func (h *Handle) Peek() error {
	if h.unreported != nil {
		return h.unreported
	}
	return h.Report()
}

// A Set is the open files of one inode. The monitor's mutex guards it, and the zero
// value is empty.
type Set struct {
	handles map[*Handle]struct{} // nil if there are none
	writers int                  // the handles that write
	runners int                  // the handles that run
	// failures counts the times that writes were found to be lost.
	failures    uint64
	lastFailure error
}

// Open adds a new handle with these rights.
func (s *Set) Open(h *Handle, rights uint32) {
	if s.handles == nil {
		s.handles = map[*Handle]struct{}{}
	}
	s.handles[h], h.rights = struct{}{}, rights
	if h.Writes() {
		s.writers++
	}
}

// NoteRunning marks a handle that has just been opened as that of a running program.
func (s *Set) NoteRunning(h *Handle) {
	h.runs = true
	s.runners++
}

// Running reports whether the file is open as a running program.
func (s *Set) Running() bool { return s.runners > 0 }

// Close takes out a handle that is open.
func (s *Set) Close(h *Handle) {
	h.closed = true
	delete(s.handles, h)
	if h.Writes() {
		s.writers--
	}
	if h.runs {
		s.runners--
	}
	if len(s.handles) == 0 {
		s.handles = nil
	}
}

// Len returns the number of open files.
func (s *Set) Len() int { return len(s.handles) }

// Writers returns the number of files that are open for writing.
func (s *Set) Writers() int { return s.writers }

// Reading reports whether any file is open for reading.
func (s *Set) Reading() bool {
	for h := range s.handles {
		if h.rights&wire.RightRead != 0 {
			return true
		}
	}
	return false
}

// Fail makes every file that is open for writing report a lost write.
func (s *Set) Fail(err error) {
	s.failures, s.lastFailure = s.failures+1, err
	for h := range s.handles {
		if h.Writes() {
			h.unreported, h.unsynced = cmp.Or(h.unreported, err), cmp.Or(h.unsynced, err)
		}
	}
}

// Break is Fail, and makes all later calls on the open files fail too.
func (s *Set) Break(err error) {
	s.Fail(err)
	for h := range s.handles {
		h.broken = err
	}
}

// BreakWriters is Break, but spares the files that are open only for reading.
func (s *Set) BreakWriters(err error) {
	s.Fail(err)
	for h := range s.handles {
		if h.Writes() {
			h.broken = err
		}
	}
}

// Unreported returns the failures that open files have yet to report.
func (s *Set) Unreported() (failures []error) {
	for h := range s.handles {
		if h.Writes() && h.unreported != nil {
			failures = append(failures, h.unreported)
		}
	}
	return failures
}

// A Sync is what a sync saw when it began. It is needed because another sync may report
// a loss and forget it while this one waits.
type Sync struct {
	pending  error
	failures uint64
}

// BeginSync is called before a sync of an open file first lets go of the mutex.
func (s *Set) BeginSync(h *Handle) Sync { return Sync{h.unsynced, s.failures} }

// EndSync returns the result of a sync whose own work ended with err.
func (s *Set) EndSync(h *Handle, began Sync, err error) error {
	if err == nil {
		err = cmp.Or(h.unsynced, h.Report(), began.pending)
	}
	if err == nil && s.failures != began.failures {
		err = s.lastFailure
	}
	// Any other error, such as a timeout, leaves the loss for the next sync to report.
	if h.unsynced != nil && errors.Is(err, h.unsynced) {
		h.unreported, h.unsynced = nil, nil
	}
	return err
}
