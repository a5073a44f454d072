package sessions

import (
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/lease/holders"
)

// CheckProgram keeps a file from being written on one client while it runs on another, since the
// program would go on with pages of the new content. It returns a retry while it asks the others.
// On one machine the kernel sees to that itself.
func (c *Call) CheckProgram(req *wire.AcquireRequest, want wire.Want) error {
	switch {
	case req.Runs:
		return c.refuseIf(req.Ino, holders.Writing, "another client has the program open for writing")
	case want >= wire.Want_WANT_WRITE && !req.MayBeRunning:
		return c.refuseIf(req.Ino, holders.Running, "another client is running the file as a program")
	}
	return nil
}

func (c *Call) refuseIf(ino uint64, use holders.Use, why string) error {
	switch used, ok := c.table.leases.UsedElsewhere(&c.request, ino, use); {
	case !ok:
		return c.RetryUntil(time.Time{})
	case used:
		return wire.Errorf(syscall.ETXTBSY, "%s", why)
	}
	return nil
}

// OthersMayBeWriting reports whether another session may have the file open for writing.
func (c *Call) OthersMayBeWriting(ino uint64) bool {
	return c.table.leases.Holders(ino).MayBeWriting(c.request.Session)
}

// NoteWriter records that the session opens the file for writing, although it has been granted no write lease.
func (c *Call) NoteWriter(ino uint64) {
	c.table.leases.BeginUse(c.request.Session, ino, holders.Writing)
}
