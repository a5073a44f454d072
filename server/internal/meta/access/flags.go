package access

import (
	"math"
	"syscall"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/striping"
)

func (u user) permitFlags(req *wire.SetFlagsRequest) error {
	_, err := u.reach(req.Ino)
	if err == nil && !u.root() {
		err = wire.Errorf(syscall.EPERM, "only root may change the immutable and append-only flags")
	}
	return err
}

// permitRewrite leaves the migration and repair of a file with flags to root, since the server
// can't check that they keep its bytes.
func (u user) permitRewrite(n *wire.Inode) error {
	if u.root() {
		return nil
	}
	return namespace.CheckUnflagged(n)
}

// holdToFlags comes before anything that a request for the right to write may do to the file.
func (u user) holdToFlags(n *wire.Inode, req *wire.AcquireRequest) error {
	if req.Despite&wire.FlagImmutable != 0 {
		return u.permitRewrite(n)
	}
	err := namespace.CheckDespite(n, req.Despite)
	switch {
	case err == nil || req.Rights&write == 0:
		return nil
	case req.Opening:
		return err
	case req.Despite != 0:
		// The file was open before it got the flag, and can still be read.
		req.Rights &^= write
	}
	return nil
}

// sealed returns the offset in one of a file's objects below which the user may change nothing.
func (u user) sealed(n *wire.Inode, pattern striping.Map, index int) int64 {
	switch {
	case n.Parity != nil:
		return math.MaxInt64
	case u.root():
	case n.Immutable():
		return math.MaxInt64
	case n.AppendOnly() && !n.Inline:
		return pattern.ObjectSize(index, n.Size)
	}
	return 0
}
