package engine

import (
	"context"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// sizeLimitLifetime is how soon a client goes by the limit of a server that has joined or left.
const sizeLimitLifetime = time.Minute

// A sizeLimit is how far an object may grow on the cluster's filesystems. The client enforces it,
// because a server hears of a buffered write too late. The monitor's mutex guards it.
type sizeLimit struct {
	bytes   int64
	askedAt time.Time
}

// fetchSizeLimit lets go of the mutex.
func (e *Engine) fetchSizeLimit(ctx context.Context) (err error) {
	var status *wire.StatusReply
	if e.mon.Unlocked(func() { status, err = session.Send(ctx, e.meta, session.Priority, wire.Status, &wire.Empty{}) }); err == nil {
		e.sizeLimit = sizeLimit{status.ObjectLimit(), time.Now()}
	}
	return err
}

// check fails with EFBIG if a file of that size would have too long an object. One that has been
// written further already, under a higher limit, may stay that long.
func (l *sizeLimit) check(file objects.File, size int64) error {
	for index := range file.Map.Objects() {
		if length := file.Map.ObjectSize(index, size); length > l.bytes && (index >= len(file.Ends) || length > file.Ends[index]) {
			return wire.Errorf(syscall.EFBIG, "file too large: with this layout it can hold %d bytes, and striped over more servers it could hold more",
				l.largestFile(file))
		}
	}
	return nil
}

func (l *sizeLimit) largestFile(file objects.File) int64 {
	size := int64(wire.MaxFileSize)
	for index := range file.Map.Objects() {
		if file.Map.ObjectSize(index, size) > l.bytes {
			size = file.Map.FileSize(index, l.bytes+1) - 1
		}
	}
	return size
}

// checkEnd fails with EFBIG if the file can't reach end. The caller must be using a lease. It returns
// errNotReady if it has let go of the mutex, and must be called again.
func (n *node) checkEnd(ctx context.Context, s *session.Session, end int64) error {
	if end <= wire.SafeObjectSize {
		return nil
	}
	if time.Since(n.e.sizeLimit.askedAt) > sizeLimitLifetime {
		if err := n.e.fetchSizeLimit(ctx); err != nil {
			return err
		}
		return errNotReady
	}
	file, err := n.data.Objects(s)
	if err != nil {
		return err
	}
	return n.e.sizeLimit.check(file, end)
}
