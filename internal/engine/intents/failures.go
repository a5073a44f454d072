package intents

import (
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// ErrLost is what a sync reports after an eviction has taken changes that had returned.
var ErrLost = wire.Errorf(syscall.EIO, "the client was out of contact for too long, and may have lost its latest changes in folders that are durable only at fsync")

// Failures counts the times that changes were lost after they had returned. A sync of any file or
// folder covers those, so as with errseq_t in Linux each one that is open reports a loss once. So
// does one that is opened later, unless the loss has been reported by then.
type Failures struct {
	count, reported uint64
	last            error
}

// A Cursor is how many failures an open file or folder need not report.
type Cursor struct{ seen uint64 }

// Add notes a loss.
func (f *Failures) Add(err error) { f.count, f.last = f.count+1, err }

// Open returns the cursor of a file or folder that is being opened.
func (f *Failures) Open() Cursor { return Cursor{f.reported} }

// Report returns the last failure if the cursor has not seen it.
func (f *Failures) Report(c *Cursor) error {
	if c.seen == f.count {
		return nil
	}
	c.seen, f.reported = f.count, f.count
	return f.last
}
