package data

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// MayHaveExpired reports whether a request that began with good capabilities may have been
// refused only because it outlasted them, as it waited for its server.
func MayHaveExpired(err error, began time.Time) bool {
	return errors.Is(err, syscall.EACCES) && time.Since(began) > wire.CapabilityLife/4
}

// change runs a request that changes objects, without the mutex. If the capabilities in file
// expire meanwhile, it puts new ones there and runs the request again.
func (w *Writer) change(ctx context.Context, s *session.Session, file *objects.File, request func() ([]objects.State, error)) (states []objects.State, err error) {
	f, c := w.file, w.file.client
	// The first capabilities may be of any age, since a write can wait behind others.
	for began := (time.Time{}); ; began = time.Now() {
		c.Monitor.Unlocked(func() { states, err = request() })
		if file.Capabilities == nil || s.Ended() || !MayHaveExpired(err, began) {
			return states, err
		}
		// A commit of nothing brings capabilities. Unlike a request for a lease, it does not
		// wait for a recall, which may be waiting for this write.
		req := &wire.CommitRequest{Caller: &wire.Caller{}, Ino: file.Inode.Ino}
		if err := c.Server.Commit(ctx, s, req, c.Monitor.Deadline()); err != nil {
			return states, err
		}
		if s.Ended() {
			return states, session.ErrEvicted
		}
		_, file.Inode, file.Capabilities = f.inode.Access()
	}
}
