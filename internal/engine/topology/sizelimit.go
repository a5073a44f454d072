package topology

import (
	"context"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// sizeLimitLifetime is how soon a client goes by the limit of a server that has joined or left.
const sizeLimitLifetime = time.Minute

// A SizeLimit is how far an object may grow on the cluster's filesystems. The client enforces it,
// because a server hears of a buffered write too late. The monitor's mutex guards it.
type SizeLimit struct {
	mon    *monitor.Monitor
	server Server

	bytes   int64
	askedAt time.Time
}

// NewSizeLimit returns a limit that is stale.
func NewSizeLimit(mon *monitor.Monitor, server Server) *SizeLimit {
	return &SizeLimit{mon: mon, server: server}
}

// Stale reports whether Refresh must come before Check.
func (l *SizeLimit) Stale() bool { return time.Since(l.askedAt) > sizeLimitLifetime }

// Refresh lets go of the mutex.
func (l *SizeLimit) Refresh(ctx context.Context) (err error) {
	var status *wire.StatusReply
	if l.mon.Unlocked(func() { status, err = l.server.Status(ctx) }); err == nil {
		l.bytes, l.askedAt = status.ObjectLimit(), time.Now()
	}
	return err
}

// Check fails with EFBIG if a file of that size would have too long an object. One that has been
// written further already, under a higher limit, may stay that long.
func (l *SizeLimit) Check(file objects.File, size int64) error {
	for index := range file.Map.Objects() {
		if length := file.Map.ObjectSize(index, size); length > l.bytes && (index >= len(file.Ends) || length > file.Ends[index]) {
			return wire.Errorf(syscall.EFBIG, "file too large: with this layout it can hold %d bytes, and striped over more servers it could hold more",
				l.largestFile(file))
		}
	}
	return nil
}

func (l *SizeLimit) largestFile(file objects.File) int64 {
	size := int64(wire.MaxFileSize)
	for index := range file.Map.Objects() {
		if file.Map.ObjectSize(index, size) > l.bytes {
			size = file.Map.FileSize(index, l.bytes+1) - 1
		}
	}
	return size
}
