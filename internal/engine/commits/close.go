package commits

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// maxLoggedPaths bounds the files that one message names.
const maxLoggedPaths = 100

// SaveAll gives up every write lease, and returns the failures that open files still have to
// report. Each wait ends after the timeout even if the client is hard, or nothing could end it.
func (c *Committer[T]) SaveAll(timeout time.Duration) error {
	var written []T
	for n := range c.client.Active() {
		if l := n.Lease(); l.Held().Writes() || l.Releasing() || n.Writers() > 0 {
			written = append(written, n)
			l.GiveUp(wire.Lease_LEASE_HOLD)
		}
	}
	var failures []error
	for _, n := range written {
		for n.Lease().Releasing() {
			if err := c.mon.WaitFor(c.mon.Life(), n.Lease().Changed(), timeout); err != nil {
				paths, count := c.Unsaved()
				return fmt.Errorf("buffered writes may be lost, of %d files %q: %w", count, paths, err)
			}
		}
		for _, failure := range n.Unreported() {
			failures = append(failures, fmt.Errorf("%s (inode %d): %w", n.Path(), n.Lease().Ino(), failure))
		}
	}
	return errors.Join(append(failures, c.log.Sync(c.mon.Life(), c.log.Failures.Open(), time.Now().Add(timeout)))...)
}

// Unsaved returns the paths of the first files whose changes only this client has, and
// how many such files there are. It keeps the mutex.
func (c *Committer[T]) Unsaved() (paths []string, count int) {
	for n := range c.client.All() {
		if !n.Dirty() && !c.log.Pending(n.Lease().Ino()) {
			continue
		}
		if count++; count <= maxLoggedPaths {
			paths = append(paths, n.Path())
		}
	}
	slices.Sort(paths)
	return paths, count
}
