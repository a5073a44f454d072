package engine

import (
	"iter"
	"syscall"

	"github.com/pfs/pfs/internal/split"
	"github.com/pfs/pfs/internal/wire"
)

// Flags change how a read or write is carried out.
type Flags uint8

const (
	// Direct bypasses read-ahead and write-behind.
	Direct Flags = 1 << iota
	// Pages marks a call that fills or writes back the Kernel's pages.
	Pages
	// Append writes at the end of the file, whatever the offset.
	Append
	// DropPrivileges makes a write clear the set-user-ID and set-group-ID bits.
	DropPrivileges
)

// A List is scattered data. Segments may come in any order, and may be gone
// through more than once. All lie between Start and End.
type List struct {
	Segments   iter.Seq[split.Segment]
	Start, End int64
}

func (l List) span() span { return span{l.Start, l.End} }

func contiguous(p []byte, off int64) List {
	segments := func(yield func(split.Segment) bool) { yield(split.Segment{Offset: off, Buf: p}) }
	return List{segments, off, off + int64(len(p))}
}

func checkWrite(start, length int64) error {
	switch {
	case start < 0 || length < 0:
		return syscall.EINVAL
	case start > wire.MaxFileSize-length:
		return syscall.EFBIG
	}
	return nil
}

// keepsServersBusy reports whether a contiguous call is large enough to do without
// read-ahead and write-behind: it spans a whole stripe, or fills more than a message.
func (n *node) keepsServersBusy(length int) bool {
	stripe := n.inode.Layout.StripeSize * int64(n.inode.Layout.StripeCount)
	return length > wire.MaxPayload || length > maxBatch && int64(length) >= stripe
}

// needsWholeLease reports whether a contiguous call can have more bytes in one
// stripe unit than a message carries. Only a lease makes such a call atomic.
func (n *node) needsWholeLease(length int) bool {
	return length > wire.MaxPayload && n.inode.Layout.StripeSize > wire.MaxPayload
}
