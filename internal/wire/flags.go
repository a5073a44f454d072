package wire

import "syscall"

// The flags of an inode have the values of Linux's FS_IOC_GETFLAGS.
//
// Both forbid changes, and so a test of Flags against zero often stands for "is restricted". A flag
// that forbids nothing must be masked out of those tests, and out of namespace.CheckDespite.
const (
	// FlagImmutable forbids every change but that of the flags.
	FlagImmutable uint32 = 0x10
	// FlagAppendOnly lets a file only grow, and a folder only gain entries.
	FlagAppendOnly uint32 = 0x20
	// AllFlags are those that pfs has.
	AllFlags = FlagImmutable | FlagAppendOnly
)

// FlagsFormat is the first format in which an inode may have flags.
const FlagsFormat = 2

// SetFlags is the metadata server's method that changes an inode's flags.
var SetFlags = Method[*SetFlagsRequest, *ChangeReply]{60, "set-flags"}

// ErrFlagsFormat refuses a flag in a cluster of an older format.
var ErrFlagsFormat = Errorf(syscall.ENOTSUP, "the immutable and append-only flags need format %d: upgrade all servers, and run pfs upgrade --finish", FlagsFormat)

// Immutable reports whether the inode has FlagImmutable. n may be nil.
func (n *Inode) Immutable() bool { return n.GetFlags()&FlagImmutable != 0 }

// AppendOnly reports whether the inode has FlagAppendOnly. n may be nil.
func (n *Inode) AppendOnly() bool { return n.GetFlags()&FlagAppendOnly != 0 }
