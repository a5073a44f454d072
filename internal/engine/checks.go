package engine

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
)

// The client's own checks spare a request, or stand in for the server where the cache answers.
// Those of modes and permissions follow the rules of package namespace.

// accessModes has the rights that each access mode of open(2) needs.
var accessModes = [syscall.O_ACCMODE + 1]uint32{
	syscall.O_RDONLY:  wire.RightRead,
	syscall.O_WRONLY:  wire.RightWrite,
	syscall.O_RDWR:    wire.RightRead | wire.RightWrite,
	syscall.O_ACCMODE: wire.RightRead | wire.RightWrite,
}

// permit has the server check the user's rights to a file that is being opened.
// despite has the file's flags that don't forbid that.
func (n *node) permit(ctx context.Context, rights, despite uint32) error {
	if !n.e.hasUser || n.lease.Credentials().TakeCreated() {
		return nil
	}
	_, err := n.fetch(ctx, &wire.AcquireRequest{Rights: rights, Opening: true, Despite: despite})
	return err
}

// surelyPermits reports whether the cache can tell that the user has the rights
// to a folder. If not, the server must be asked.
func (n *node) surelyPermits(rights uint32) bool {
	dir := n.lease.Meta()
	return !n.e.hasUser || n.lease.Held().Caches() && (n.xattrs != nil || !dir.HasXattrs) && namespace.Permits(n.e.config.Key.User(), dir, n.xattrs, rights)
}

// privileged reports whether a write must first take privileges from the file.
func (n *node) privileged(flags Flags) bool {
	if has := n.lease.Meta().HasCapability; has || flags&DropPrivileges == 0 {
		return has
	}
	mode := n.data.Mode()
	return namespace.Unprivileged(mode) != mode
}

// checkEnd fails with EFBIG if the file can't reach end. The caller must be using a lease. It returns
// errNotReady if it has let go of the mutex, and must be called again.
func (n *node) checkEnd(ctx context.Context, s *session.Session, end int64) error {
	if end <= wire.SafeObjectSize {
		return nil
	}
	if n.e.sizeLimit.Stale() {
		if err := n.e.sizeLimit.Refresh(ctx); err != nil {
			return err
		}
		return errNotReady
	}
	file, err := n.data.Objects(s)
	if err != nil {
		return err
	}
	return n.e.sizeLimit.Check(file, end)
}
